// Package fleet gives each request to one of the engines, and moves it when that engine
// is out. The server and the simulator both run it, with one engine or several.
//
// A move ends the request's actor and makes another, with a new number. Say that
// engine 0 loses its keeper while it has request 7:
//
//  1. Its supervisor publishes a long recovery. The fleet sends request 7 a [mail.Move].
//  2. The request records Departed, which engine 0's checker judges like an ending. It
//     leaves the scheduler, and hands over its output, stop rules and strikes.
//  3. The fleet chooses engine 1, and starts request 12 there from the handover.
//  4. Request 7 lingers until engine 0 lets go of it. It delivers nothing more, and
//     no mail for it can reach request 12, even if that later returns to engine 0.
//
// The client holds a [Ticket], which leads to the present actor.
//
// The fleet has one lock. It is taken when a request starts, moves or ends, when a client
// reports what it has read, and when a supervisor's status changes. No step takes it.
package fleet

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/route"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
)

// Fleet is all the engines. Its methods may be called from any goroutine.
type Fleet struct {
	// engines is indexed by data-parallel rank. It is fixed before any of them starts.
	engines []*engine
	// lastNumber is the highest that a request has been given, on any engine.
	lastNumber atomic.Uint64

	// mu guards the fields below, the engines and the tickets.
	mu sync.Mutex
	// router chooses among the engines.
	router route.Router
	// failure is why the last engine gave up, once none is left. It is final.
	failure string
	// outbox has the mail that is sent when the lock is released.
	outbox []letter
}

// engine is what the fleet knows of one.
type engine struct {
	// number is its data-parallel rank.
	number int
	// tree has its actors.
	tree *tree.Tree
	// prefixes follows its cache.
	prefixes *route.Prefixes
	// status is its supervisor's last report.
	status mail.Status
	// served is set once it has first been able to take work.
	served bool
	// condemned is the cause given to [Fleet.GiveUp], until the engine is back.
	condemned string
	// stays has its live requests, by number.
	stays map[uint64]*stay
	// backlogTokens is the sum of their [stay.backlogTokens].
	backlogTokens atomic.Int64
}

// cause says why the engine has given up, or is empty.
func (e *engine) cause() string { return cmp.Or(e.condemned, e.status.Cause) }

// alive reports whether the engine would get to a request in the end, unless it gives up.
func (e *engine) alive() bool {
	return e.cause() == "" && (e.status.State == tracing.Serving || e.status.State == tracing.Recovering)
}

func (e *engine) takesWork() bool { return e.alive() && !e.status.LongRecovery }

// letter is mail for an actor of some engine.
type letter struct {
	// engine has the actor.
	engine *engine
	// to is the actor's address.
	to mail.Address
	// message is the mail.
	message mail.Message
}

// New returns a fleet of engines that have not started. Each tree's front must pass its
// supervisor's reports to [Fleet.Publish]. Each recorder is that of the tree at its index.
func New(trees []*tree.Tree, recorders []*tracing.Recorder) *Fleet {
	f := &Fleet{}
	for number, t := range trees {
		e := &engine{number: number, tree: t, prefixes: route.NewPrefixes(), stays: map[uint64]*stay{}}
		if len(trees) > 1 {
			recorders[number].Add(e.prefixes)
		}
		f.engines = append(f.engines, e)
	}
	return f
}

// change runs work under the lock, and then sends its mail. A receiver may run on the
// sender's goroutine, and call the fleet.
func (f *Fleet) change(work func()) {
	var letters []letter
	func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		work()
		letters = f.outbox
		f.outbox = nil
	}()
	for _, l := range letters {
		l.engine.tree.Runtime.Send(l.to, l.message)
	}
}

func (f *Fleet) send(e *engine, to mail.Address, message mail.Message) {
	f.outbox = append(f.outbox, letter{engine: e, to: to, message: message})
}

// Status is one engine's condition.
type Status struct {
	// Status is its supervisor's last report, with the cause of any [Fleet.GiveUp].
	mail.Status
	// Served is set once it has first been able to take work.
	Served bool
	// Alive is set from then on, but for the time from giving up until it is back.
	Alive bool
	// TakesWork is set while it is alive and not in a long recovery.
	TakesWork bool
}

// Statuses returns that of each engine.
func (f *Fleet) Statuses() []Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	statuses := make([]Status, len(f.engines))
	for i, e := range f.engines {
		statuses[i] = Status{Status: e.status, Served: e.served, Alive: e.alive(), TakesWork: e.takesWork()}
		statuses[i].Cause = e.cause()
	}
	return statuses
}

// Failure says why the last engine gave up, or is empty while one has not.
func (f *Fleet) Failure() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}

// Publish takes the report of an engine's supervisor.
func (f *Fleet) Publish(number int, status mail.Status) {
	f.change(func() {
		e := f.engines[number]
		if e.status.Cause != "" && status.Cause == "" {
			e.condemned = ""
		}
		e.status = status
		e.served = e.served || e.alive()
		f.review(e)
	})
}

// GiveUp takes an engine out for a fault that its supervisor cannot see. That may be the
// actor at fault, so the engine's requests do not wait for it.
func (f *Fleet) GiveUp(number int, cause string) {
	f.change(func() {
		e := f.engines[number]
		e.condemned = cmp.Or(e.cause(), cause)
		f.review(e)
		f.send(e, mail.Supervisor, mail.GiveUp{Cause: cause})
	})
}

// review follows a change in one engine. That may also have made a place for the requests
// of another.
func (f *Fleet) review(changed *engine) {
	if f.failure == "" && !slices.ContainsFunc(f.engines, func(e *engine) bool { return e.cause() == "" }) {
		f.failure = changed.cause()
	}
	for _, e := range f.engines {
		if e.takesWork() && e != changed {
			continue
		}
		for _, number := range slices.Sorted(maps.Keys(e.stays)) {
			f.direct(e.stays[number])
		}
	}
}

// direct tells a request to move or to end, if its engine is out and it has not been told so.
func (f *Fleet) direct(s *stay) {
	e := s.engine
	var order mail.Message
	switch {
	case e.cause() != "" && f.failure == "" && len(f.able(s.ticket, (*engine).alive)) > 0:
		order = mail.Move{GaveUp: true}
	case e.cause() != "":
		order = mail.Abort{Ending: GaveUp(e.cause())}
	case e.status.LongRecovery && len(f.able(s.ticket, (*engine).takesWork)) > 0:
		order = mail.Move{}
	}
	if order != nil && order != s.told {
		f.send(e, mail.Request(s.number), order)
	}
	s.told = order
}

// GaveUp returns the ending of a request that has no engine left.
func GaveUp(cause string) messages.Ending {
	return messages.Ending{Reason: messages.ReasonError, Cause: "the engine " + cause}
}
