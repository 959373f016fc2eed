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

// sharedDispatcher runs many mailboxes on one goroutine, in the order in which they got mail.
type sharedDispatcher struct {
	// mu guards the fields below.
	mu sync.Mutex
	// waiting has at most one entry for each mailbox.
	waiting []func()
	// running is set while there is a goroutine, which ends when none waits.
	running bool
}

func (d *sharedDispatcher) Schedule(run func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting = append(d.waiting, run)
	if !d.running {
		d.running = true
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

// take empties the queue. If it was empty already, the goroutine must end.
func (d *sharedDispatcher) take() []func() {
	d.mu.Lock()
	defer d.mu.Unlock()
	runs := d.waiting
	d.waiting = nil
	d.running = len(runs) > 0
	return runs
}

func (*sharedDispatcher) Throughput() int { return throughput }
