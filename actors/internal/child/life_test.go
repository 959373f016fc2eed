package child

import (
	"testing"
	"time"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/script"
	"troupe/messages"
)

// timeout makes a tick one second.
const timeout = 8 * time.Second

func step(epoch, generation uint64, tokens int) mail.Forward {
	rows := []messages.Row{{Tokens: make([]int32, tokens)}}
	return mail.Forward{Frame: &messages.Step{ID: 1, Epoch: epoch, Generation: generation, Rows: rows}}
}

var words = script.Words{
	"start": mail.Start{Generation: 2}, "stop": mail.Stop{}, "exited": mail.Exited{}, "quiesce": mail.Quiesce{Epoch: 1},
	"tick": mail.Tick{Generation: 2}, "old-tick": mail.Tick{Generation: 1}, "pong": mail.Received{Frame: &messages.Pong{}},
	"joining":      mail.Received{Frame: &messages.Progress{Stage: "joining"}},
	"loaded-1":     mail.Received{Frame: &messages.Progress{Stage: "loading", DoneBytes: 1}},
	"loaded-2":     mail.Received{Frame: &messages.Progress{Stage: "loading", DoneBytes: 2}},
	"looped":       mail.Received{Frame: &messages.Progress{Loops: 1}},
	"crash-start":  mail.Crashed{Lost: mail.Start{Generation: 2}},
	"crash-tick":   mail.Crashed{Lost: mail.Tick{Generation: 2}},
	"worker-ready": mail.Received{Frame: &messages.WorkerReady{}}, "keeper-ready": mail.Received{Frame: &messages.KeeperReady{}},
	"step": step(1, 2, 1), "long-step": step(1, 2, 2048), "old-step": step(1, 1, 1), "next-epoch": step(2, 2, 1),
	"masked-step":  mail.Forward{Frame: &messages.Step{ID: 1, Epoch: 1, Generation: 2, Rows: []messages.Row{{Chained: true, MasksFollow: true}}}},
	"masks":        mail.Forward{Frame: &messages.Masks{Step: 1, Epoch: 1, Generation: 2}},
	"step-done":    mail.Received{Frame: &messages.StepDone{ID: 1, Epoch: 1}},
	"copy":         mail.Forward{Frame: &messages.Copy{ID: 1, Epoch: 1}},
	"copy-done":    mail.Received{Frame: &messages.CopyDone{ID: 1, Epoch: 1}},
	"pinned":       mail.Received{Frame: &messages.HostReady{}},
	"device-fault": mail.Received{Frame: &messages.Failure{Damage: messages.DamageDevice}},
}

func playWorker(t *testing.T, lines string) {
	t.Helper()
	script.Play(t, NewWorker(0, timeout), words, `
		start        -> starting [Launch worker.Tick@1s]
		worker-ready -> ready    [supervisor.ChildSaid]`+lines)
}

func playKeeper(t *testing.T, lines string) {
	t.Helper()
	script.Play(t, NewKeeper(0, timeout), words, `
		start        -> starting [Launch keeper.Tick@1s]
		keeper-ready -> ready    [supervisor.ChildSaid]`+lines)
}

func TestSilentWorkerIsKilledAndItsLateResultIgnored(t *testing.T) {
	playWorker(t, `
		step      -> busy    [Write(Step)]
		tick*8    -> busy    [worker.Tick@1s]
		tick      -> suspect [Kill supervisor.ChildFailed worker.Tick@1s]
		step-done -> suspect []
		exited    -> dead    [supervisor.Reaped]
		tick      -> dead    []`)
}

func TestOnlyProgressExtendsAStart(t *testing.T) {
	script.Play(t, NewKeeper(0, timeout), words, `
		start    -> starting [Launch keeper.Tick@1s]
		tick*32  -> starting [keeper.Tick@1s]
		joining  -> starting [supervisor.ChildSaid]
		tick*32  -> starting [keeper.Tick@1s]
		loaded-1 -> starting [supervisor.ChildSaid]
		tick*32  -> starting [keeper.Tick@1s]
		loaded-2 -> starting [supervisor.ChildSaid]
		tick*32  -> starting [keeper.Tick@1s]
		loaded-2 -> starting []
		tick     -> suspect  [Kill supervisor.ChildFailed keeper.Tick@1s]`)
}

func TestCrashOnStartIsAFailedProcess(t *testing.T) {
	script.Play(t, NewWorker(0, timeout), words, `
		crash-start -> new      [supervisor.ChildFailed supervisor.Reaped]
		start       -> starting [Launch worker.Tick@1s]`)
}

func TestLongPrefillGetsLonger(t *testing.T) {
	playWorker(t, `
		long-step -> busy  [Write(Step)]
		tick*24   -> busy  [worker.Tick@1s]
		step-done -> ready [scheduler.StepDone]`)
}

func TestSlowStepThatAdvancesIsNoHang(t *testing.T) {
	playWorker(t, `
		step   -> busy    [Write(Step)]
		tick*8 -> busy    [worker.Tick@1s]
		looped -> busy    [supervisor.ChildSaid]
		tick*8 -> busy    [worker.Tick@1s]
		looped -> busy    []
		tick   -> suspect [Kill supervisor.ChildFailed worker.Tick@1s]`)
}

func TestIdleWorkerMustAnswerItsPing(t *testing.T) {
	playWorker(t, `
		tick   -> ready   [Write(Ping) worker.Tick@1s]
		pong   -> ready   []
		tick   -> ready   [Write(Ping) worker.Tick@1s]
		tick*7 -> ready   [worker.Tick@1s]
		tick   -> suspect [Kill supervisor.ChildFailed worker.Tick@1s]`)
}

func TestQuietComesOnlyAfterTheOldStep(t *testing.T) {
	playWorker(t, `
		old-step   -> ready []
		old-tick   -> ready []
		step       -> busy  [Write(Step)]
		quiesce    -> busy  []
		step-done  -> ready [scheduler.StepDone supervisor.Quiet]
		step       -> ready []
		next-epoch -> busy  [Write(Step)]`)
}

func TestWaitForMasksIsNotHeldAgainstTheRestOfTheStep(t *testing.T) {
	playWorker(t, `
		masked-step -> busy    [Write(Step)]
		tick*8      -> busy    [worker.Tick@1s]
		masks       -> busy    [Write(Masks)]
		tick*8      -> busy    [worker.Tick@1s]
		tick        -> suspect [Kill supervisor.ChildFailed worker.Tick@1s]`)
}

func TestStepOfAnEndedEpochGetsMasksOnce(t *testing.T) {
	playWorker(t, `
		masked-step -> busy  [Write(Step)]
		quiesce     -> busy  [Write(Masks)]
		masks       -> busy  []
		step-done   -> ready [scheduler.StepDone supervisor.Quiet]`)
}

func TestLastWordsOfAKilledWorkerAreHeard(t *testing.T) {
	playWorker(t, `
		stop         -> suspect [Kill]
		device-fault -> suspect [supervisor.ChildFailed]`)
}

func TestChildThatOutlivesItsKillIsReported(t *testing.T) {
	playWorker(t, `
		crash-tick -> suspect [Kill supervisor.ChildFailed worker.Tick@1s]
		tick*238   -> suspect [worker.Tick@1s]
		tick       -> suspect [supervisor.Stuck]`)
}

func TestPinningExtendsACopy(t *testing.T) {
	lines := `
		copy    -> busy [transfer.CopyStarted Write(Copy)]`
	for range copyTimeouts + 1 {
		lines += `
		tick    -> busy [Write(Ping) keeper.Tick@1s]
		tick*7  -> busy [keeper.Tick@1s]
		pong    -> busy []
		pinned  -> busy [supervisor.ChildSaid]`
	}
	playKeeper(t, lines)
}

func TestKeeperIsQuietAfterItsLastCopy(t *testing.T) {
	playKeeper(t, `
		copy*2       -> busy  [transfer.CopyStarted Write(Copy)]
		device-fault -> busy  [supervisor.ChildFailed]
		quiesce      -> busy  []
		copy         -> busy  []
		copy-done    -> busy  [transfer.CopyDone]
		copy-done    -> ready [transfer.CopyDone supervisor.Quiet]`)
}
