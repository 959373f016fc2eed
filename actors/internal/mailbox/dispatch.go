package mailbox

import "sync/atomic"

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

// goroutineDispatcher runs a mailbox on one goroutine for all of its actor's life. A new
// goroutine for each message would have to grow its stack each time, which for a request
// costs more than its transition.
type goroutineDispatcher struct {
	// runs has room for one, since a mailbox does not ask again until it has been run.
	runs chan func()
	// stopped ends the goroutine, which alone uses it.
	stopped bool
}

func startGoroutine() *goroutineDispatcher {
	d := &goroutineDispatcher{runs: make(chan func(), 1)}
	go func() {
		for !d.stopped {
			run := <-d.runs
			run()
		}
	}()
	return d
}

// stop is for the actor to call, with its last message.
func (d *goroutineDispatcher) stop() { d.stopped = true }

func (d *goroutineDispatcher) Schedule(run func()) { d.runs <- run }

func (*goroutineDispatcher) Throughput() int { return throughput }
