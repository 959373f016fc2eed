package supervisor

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/script"
	"troupe/messages"
)

var (
	worker, keeper = mail.Worker(0), mail.Keeper(0)

	words = script.Words{
		"born": mail.Born{}, "join": mail.Join{Request: 1}, "progress": mail.Progressed{}, "shutdown": mail.Shutdown{},
		"keeper-ready":  mail.ChildSaid{Child: keeper, Frame: &messages.KeeperReady{DevicePages: 8}},
		"worker-ready":  mail.ChildSaid{Child: worker, Frame: &messages.WorkerReady{}},
		"worker-failed": mail.ChildFailed{Child: worker}, "keeper-failed": mail.ChildFailed{Child: keeper},
		"device-fault":  mail.ChildFailed{Child: worker, Damage: messages.DamageDevice},
		"xid":           mail.ChildFailed{Child: keeper, Damage: messages.DamageDevice, Alive: true},
		"worker-reaped": mail.Reaped{Child: worker}, "keeper-reaped": mail.Reaped{Child: keeper},
		"worker-quiet": mail.Quiet{Child: worker, Epoch: 1}, "keeper-quiet": mail.Quiet{Child: keeper, Epoch: 1},
		"halted": mail.Halted{Epoch: 1}, "panicked": mail.Halted{Epoch: 1, Failure: &mail.Failure{}, Suspects: []uint64{1}},
		"cache-ready": mail.CacheReady{Epoch: 1}, "cache-halted": mail.CacheHalted{Epoch: 1},
		"cache-2-ready": mail.CacheReady{Epoch: 2}, "cache-2-parks": mail.CacheReady{Epoch: 2, Parked: []uint64{1, 7}},
		"cache-2-crashed": mail.CacheHalted{Epoch: 2, Failure: &mail.Failure{}}, "cache-2-halted": mail.CacheHalted{Epoch: 2},
		"cache-3-crashed": mail.CacheHalted{Epoch: 3, Failure: &mail.Failure{}},
		"worker-2-quiet":  mail.Quiet{Child: worker, Epoch: 2}, "keeper-2-quiet": mail.Quiet{Child: keeper, Epoch: 2},
		"pinned-5": mail.ChildSaid{Child: keeper, Frame: &messages.HostReady{Pages: 5}},
		"reset":    mail.ResetCache{},
		"accused":  mail.Accused{Request: 1}, "canary-passed": mail.CanaryPassed{},
		"resumed-2": mail.Resumed{Epoch: 1, Generation: 2}, "resumed-3": mail.Resumed{Epoch: 1, Generation: 3},
		"resumed-4": mail.Resumed{Epoch: 1, Generation: 4}, "resumed-5": mail.Resumed{Epoch: 1, Generation: 5},
		"crash-born": mail.Crashed{Lost: mail.Born{}}, "crash-join": mail.Crashed{Lost: mail.Join{Request: 2}},
		"crash-effect": mail.Crashed{},
		"gone":         mail.Gone{Request: 1},
		"loading":      mail.ChildSaid{Child: keeper, Frame: &messages.Progress{DoneBytes: 1}},
		"backoff-over": mail.BackoffOver{Incident: 2}, "stuck": mail.Stuck{Child: worker},
	}
)

func newSupervisor() *Machine {
	return New(Config{Setup: messages.Setup{DeviceIDs: []int{0}}, MaxRestarts: 2})
}

// started leaves one rank serving one request.
const started = `
		born         -> starting [keeper.Start Status]
		keeper-ready -> starting [StartCache Status]
		cache-ready  -> starting [StartScheduler keeper.Forward(Pin) worker.Start Status]
		worker-ready -> serving  [scheduler.WorkersReady keeper.Forward(Pin) Status]
		join         -> serving  [request.Begin]`

func play(t *testing.T, lines string) {
	t.Helper()
	script.Play(t, newSupervisor(), words, started+lines)
}

func TestFailureBeforeTheFirstStartIsFinal(t *testing.T) {
	script.Play(t, newSupervisor(), words, `
		born          -> starting [keeper.Start Status]
		keeper-failed -> failed   [distrust(device) Status]`)
}

func TestEveryWordOfOneDeviceFaultIsOneIncident(t *testing.T) {
	play(t, `
		xid           -> recovering [distrust(device) incident(worker) worker.Stop Status]
		device-fault  -> recovering [distrust(device)]
		worker-reaped -> recovering [scheduler.WorkersLost(device) keeper.Forward(Pin) worker.Start Status]
		xid           -> recovering []
		worker-ready  -> serving    [scheduler.WorkersReady keeper.Forward(Pin) Status]`)
}

const schedulerPanicked = `
		panicked     -> recovering [incident(engine) StopScheduler request.Interrupted(strike) cache.Halt Status]
		cache-halted -> recovering [StopCache worker.Quiesce keeper.Quiesce]`

const secondCacheStarts = schedulerPanicked + `
		worker-quiet -> recovering []
		keeper-quiet -> recovering [StartCache Status]`

func TestNewEpochWaitsForTheOldStepAndCopies(t *testing.T) {
	play(t, secondCacheStarts+`
		cache-2-ready -> serving [StartScheduler request.Begin scheduler.WorkersReady keeper.Forward(Pin) Status]`)
}

func TestFaultInTheLastStepOfADeadSchedulerIsDistrusted(t *testing.T) {
	script.Play(t, New(Config{Setup: messages.Setup{DeviceIDs: []int{0}}, MaxRestarts: 9}), words, started+schedulerPanicked+`
		device-fault -> recovering [distrust(device) incident(worker) supervisor.BackoffOver@50ms]`)
}

func TestDistrustReplacesACacheThatHasReadTheCatalog(t *testing.T) {
	play(t, secondCacheStarts+`
		reset          -> recovering [distrust(all) Acknowledge cache.Halt]
		cache-2-ready  -> recovering []
		cache-2-halted -> recovering [StopCache worker.Quiesce keeper.Quiesce]`)
	play(t, `
		reset -> serving [distrust(all) scheduler.ForgetAll]`)
}

func TestCacheStartsEmptyAfterTwoHaveFailedToStart(t *testing.T) {
	script.Play(t, New(Config{Setup: messages.Setup{DeviceIDs: []int{0}}, MaxRestarts: 9}), words, started+secondCacheStarts+`
		cache-2-crashed -> recovering [incident(engine) supervisor.BackoffOver@50ms cache.Halt]
		cache-2-halted  -> recovering [StopCache worker.Quiesce keeper.Quiesce]
		worker-2-quiet  -> recovering []
		keeper-2-quiet  -> recovering []
		backoff-over    -> recovering [StartCache Status]
		cache-3-crashed -> recovering [distrust(all) incident(engine) supervisor.BackoffOver@100ms cache.Halt]`)
}

func TestBlocksAreUnparkedForRequestsThatHaveEnded(t *testing.T) {
	play(t, secondCacheStarts+`
		cache-2-parks -> serving [StartScheduler scheduler.Unpark request.Begin scheduler.WorkersReady keeper.Forward(Pin) Status]
		gone          -> serving [scheduler.Unpark]`)
}

func TestKeeperIsReplacedOnlyOnceNoWorkerMapsIt(t *testing.T) {
	play(t, `
		keeper-failed -> recovering [distrust(device) incident(engine) scheduler.Halt worker.Stop Status]
		keeper-reaped -> recovering []
		halted        -> recovering [StopScheduler request.Interrupted cache.Halt]
		cache-halted  -> recovering [StopCache]
		join          -> recovering [request.Wait]
		worker-reaped -> recovering [worker.Quiesce keeper.Quiesce keeper.Start]`)
}

func TestNewCacheMayUseTheHostPagesThatADeadKeeperHadPinned(t *testing.T) {
	play(t, `
		pinned-5      -> serving    [scheduler.HostGrew]
		keeper-failed -> recovering [distrust(device) incident(engine) scheduler.Halt worker.Stop Status]
		keeper-reaped -> recovering []
		halted        -> recovering [StopScheduler request.Interrupted cache.Halt]
		cache-halted  -> recovering [StopCache]
		worker-reaped -> recovering [worker.Quiesce keeper.Quiesce keeper.Start]
		keeper-ready  -> recovering [StartCache(5) Status]`)
}

const twoFruitlessRestarts = `
		worker-failed -> recovering [incident(worker) Status]
		worker-reaped -> recovering [scheduler.WorkersLost keeper.Forward(Pin) worker.Start Status]
		worker-failed -> recovering [incident(worker) supervisor.BackoffOver@50ms]
		worker-reaped -> recovering [scheduler.WorkersLost]
		backoff-over  -> recovering [keeper.Forward(Pin) worker.Start Status]
		worker-ready  -> serving    [scheduler.WorkersReady keeper.Forward(Pin) Status]`

func TestGivesUpUnlessARequestAdvances(t *testing.T) {
	play(t, twoFruitlessRestarts+`
		worker-failed -> failed [incident(worker) scheduler.Halt Status]
		join          -> failed [request.Wait]`)
	play(t, twoFruitlessRestarts+`
		progress      -> serving    []
		worker-failed -> recovering [incident(worker) Status]`)
}

func TestOnlyTheLatestRestartEndsASeries(t *testing.T) {
	play(t, twoFruitlessRestarts+`
		resumed-3     -> serving    []
		worker-failed -> recovering [incident(worker) Status]`)
	play(t, twoFruitlessRestarts+`
		resumed-2     -> serving []
		worker-failed -> failed  [incident(worker) scheduler.Halt Status]`)
}

func TestPassedCanaryConvictsAndEndsASeries(t *testing.T) {
	play(t, twoFruitlessRestarts+`
		accused       -> serving    [scheduler.RunCanary]
		canary-passed -> serving    [request.Convicted]
		worker-failed -> recovering [incident(worker) Status]`)
}

func TestFailedCanaryAcquitsAndCountsUntilOnePasses(t *testing.T) {
	play(t, `
		accused       -> serving    [scheduler.RunCanary]
		worker-failed -> recovering [incident(worker) request.Acquitted request.Begin Status]
		worker-reaped -> recovering [scheduler.WorkersLost keeper.Forward(Pin) worker.Start Status]
		worker-ready  -> serving    [scheduler.RunCanary scheduler.WorkersReady keeper.Forward(Pin) Status]
		resumed-2     -> serving    []
		worker-failed -> recovering [incident(worker) supervisor.BackoffOver@50ms Status]`)
}

// restarts is a script of worker restarts that each finish, and ask for no canary.
func restarts(count int) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, `
			worker-failed -> recovering [incident(worker) Status]
			worker-reaped -> recovering [scheduler.WorkersLost keeper.Forward(Pin) worker.Start Status]
			worker-ready  -> serving    [scheduler.WorkersReady keeper.Forward(Pin) Status]
			resumed-%d    -> serving    []`, i+2)
	}
	return lines.String()
}

func TestFruitlessRestartsPutTheEngineInDoubt(t *testing.T) {
	play(t, restarts(doubtfulRestarts-1)+`
		worker-failed -> recovering [incident(worker) Status]
		loading       -> recovering []
		worker-reaped -> recovering [scheduler.WorkersLost keeper.Forward(Pin) worker.Start Status]
		worker-ready  -> serving    [scheduler.RunCanary scheduler.WorkersReady keeper.Forward(Pin) Status]`)
	const undoubted = `
		worker-failed -> recovering [incident(worker) Status]
		loading       -> recovering [Reloading]
		worker-reaped -> recovering [scheduler.WorkersLost keeper.Forward(Pin) worker.Start Status]
		worker-ready  -> serving    [scheduler.WorkersReady keeper.Forward(Pin) Status]`
	play(t, restarts(doubtfulRestarts-1)+"\nprogress -> serving []"+undoubted)
	play(t, "\ngone -> serving []"+restarts(doubtfulRestarts-1)+undoubted)
}

func TestOwnCrashLosesNoMessage(t *testing.T) {
	script.Play(t, newSupervisor(), words, `
		crash-born -> failed [Status]`)
	play(t, `
		crash-join -> recovering [incident(engine) request.Begin scheduler.Halt Status]`)
	play(t, `
		crash-effect -> failed [incident(engine) StopScheduler request.Interrupted StopCache worker.Stop Status]`)
}

// thirdCrash is the word of the third crash in a row on one message.
func thirdCrash(lost string) mail.Message {
	return mail.Crashed{Lost: mail.Crashed{Lost: mail.Crashed{Lost: words[lost]}}}
}

func TestNoAwaitedMessageIsDroppedAfterThreeCrashes(t *testing.T) {
	crashing := maps.Clone(words)
	for _, word := range []string{"halted", "cache-halted", "shutdown", "worker-reaped", "keeper-reaped"} {
		crashing[word] = thirdCrash(word)
	}
	crashing["late-join"] = thirdCrash("join")
	crashing["reset"] = thirdCrash("reset")
	script.Play(t, newSupervisor(), crashing, started+`
		halted        -> failed   [incident(engine) StopScheduler request.Interrupted cache.Halt worker.Stop Status]
		cache-halted  -> failed   [StopCache]
		late-join     -> failed   [request.Wait]
		reset         -> failed   [distrust(all) Acknowledge]
		shutdown      -> stopping [request.Abort Status]
		worker-reaped -> stopping [keeper.Stop]
		keeper-reaped -> stopped  [Status]`)
}

func TestGivesUpOnAChildThatCannotBeKilled(t *testing.T) {
	play(t, `
		worker-failed -> recovering [incident(worker) Status]
		stuck         -> failed     [scheduler.Halt Status]`)
}

func TestShutdownReapsWorkersBeforeKeepers(t *testing.T) {
	play(t, `
		shutdown      -> stopping [request.Abort scheduler.Halt worker.Stop Status]
		halted        -> stopping [StopScheduler request.Interrupted cache.Halt]
		cache-halted  -> stopping [StopCache]
		worker-reaped -> stopping [keeper.Stop]
		keeper-reaped -> stopped  [Status]`)
}
