package mailbox

import (
	"sync"
	"sync/atomic"
)

// throughput is how many messages an actor takes before it yields its core.
const throughput = 300

// inlineDispatcher runs a mailbox that has got mail on the sender's goroutine.
type inlineDispatcher struct {
	// spawned is set once the actor has been made. Until then the sender has the
	// system's lock, and so must not run it.
	spawned atomic.Bool
}

func (d *inlineDispatcher) Schedule(run func()) {
	if d.spawned.Load() {
		run()
	} else {
		go run()
	}
}

func (*inlineDispatcher) Throughput() int { return throughput }

const (
	// mostRunners bounds a shared dispatcher's goroutines. Further ones would only queue
	// for the recorder's lock, and the scheduler behind them. BenchmarkHostCost shows the
	// effect, given 16 cores.
	mostRunners = 4
	// runnerShare is how many mailboxes a goroutine takes at once. Running them takes
	// about as long as waking another thread, so fewer are not worth one.
	runnerShare = 16
)

// sharedDispatcher runs many mailboxes on a few goroutines, which take them in the order
// in which they got mail.
type sharedDispatcher struct {
	// mu guards the fields below.
	mu sync.Mutex
	// waiting has at most one entry for each mailbox.
	waiting []func()
	// runners counts the goroutines, each of which ends when no mailbox waits.
	runners int
}

func (d *sharedDispatcher) Schedule(run func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting = append(d.waiting, run)
	if d.runners < mostRunners && len(d.waiting) > d.runners*runnerShare {
		d.runners++
		go d.runAll()
	}
}

func (d *sharedDispatcher) runAll() {
	for runs := d.take(); len(runs) > 0; runs = d.take() {
		for _, run := range runs {
			run()
		}
	}
}

// take removes a share from the queue. If the queue is empty, it counts the goroutine
// out and returns nil.
func (d *sharedDispatcher) take() []func() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.waiting) == 0 {
		d.waiting = nil
		d.runners--
		return nil
	}
	count := min(len(d.waiting), runnerShare)
	runs := d.waiting[:count]
	d.waiting = d.waiting[count:]
	return runs
}

func (*sharedDispatcher) Throughput() int { return throughput }
