package supervisor

import (
	"maps"
	"testing"
	"time"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/script"
	"troupe/messages"
)

// playBesideAnother plays a script on one of two engines, and returns its last status.
func playBesideAnother(t *testing.T, lines string) mail.Status {
	t.Helper()
	more := maps.Clone(words)
	more["overdue"] = mail.Overdue{Incident: 1}
	more["retry"] = mail.Retry{}
	more["give-up"] = mail.GiveUp{Cause: "stalled"}
	m := New(Config{Setup: messages.Setup{DeviceIDs: []int{0}, AllDeviceIDs: []int{0, 1}}, MaxRestarts: 9, LongRecovery: time.Second})
	script.Play(t, m, more, started+lines)
	return m.status()
}

func TestWhichRecoveriesAreLong(t *testing.T) {
	const (
		workerFails = `
			worker-failed -> recovering [incident(worker) supervisor.Overdue@1s Status]
			worker-reaped -> recovering [scheduler.WorkersLost keeper.Forward(Pin) worker.Start Status]`
		overdue = `
			overdue       -> recovering [Status]`
		workerIsBack = `
			worker-ready  -> serving [scheduler.WorkersReady keeper.Forward(Pin) Status]`
	)
	for name, c := range map[string]struct {
		lines string
		long  bool
	}{
		"a worker's start":     {workerFails, false},
		"a slow one":           {workerFails + overdue, true},
		"a slow one that ends": {workerFails + overdue + workerIsBack, false},
		"one after a quick one": {workerFails + workerIsBack + "\nresumed-2 -> serving []" + workerFails + `
			overdue -> recovering []`, false},
		"a keeper's": {`
			keeper-failed -> recovering [distrust(device) incident(engine) supervisor.Overdue@1s scheduler.Halt worker.Stop Status]`, true},
	} {
		t.Run(name, func(t *testing.T) {
			if status := playBesideAnother(t, c.lines); status.LongRecovery != c.long {
				t.Errorf("the status is %+v", status)
			}
		})
	}
}

const retried = `
		give-up       -> failed   [incident(engine) supervisor.Overdue@1s supervisor.Retry@1s scheduler.Halt worker.Stop Status]
		halted        -> failed   [StopScheduler request.Interrupted cache.Halt]
		gone          -> failed   []
		cache-halted  -> failed   [StopCache]
		worker-reaped -> failed   [keeper.Stop]
		retry         -> starting [distrust(all) Status]
		keeper-reaped -> starting [worker.Quiesce keeper.Quiesce keeper.Start]
		keeper-ready  -> starting [StartCache Status]
		cache-2-ready -> starting [StartScheduler keeper.Forward(Pin) worker.Start Status]
		worker-ready  -> serving  [scheduler.RunCanary scheduler.WorkersReady keeper.Forward(Pin) Status]`

func TestRetriedEngineIsBackOnlyAfterAFullCanary(t *testing.T) {
	if status := playBesideAnother(t, retried); status.Cause == "" {
		t.Errorf("before its canary, the status is %+v", status)
	}
	if status := playBesideAnother(t, retried+"\ncanary-passed -> serving [Status]"); status.Cause != "" || status.LongRecovery {
		t.Errorf("after its canary, the status is %+v", status)
	}
}

func TestRetryThatFailsWaitsLonger(t *testing.T) {
	playBesideAnother(t, retried+`
		worker-failed -> failed [incident(worker) supervisor.Overdue@1s supervisor.Retry@2s scheduler.Halt Status]`)
}
