// Package mailbox gives the server's actors their mailboxes, by address.
//
// This is all that troupe uses protoactor for: a queue for each actor, and running
// one of its messages at a time. Its supervision is not used, since its restart
// would revive an actor that is being stopped. No panic reaches it, and no actor
// has a parent. What to replace after a failure is for package supervisor to decide.
package mailbox

import (
	"log/slog"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"troupe/actors/internal/mail"
)

// System is the server's tree.Runtime. It is safe for concurrent use.
type System struct {
	// actors is protoactor's.
	actors *actor.ActorSystem
	// shared runs the actors that take turns.
	shared sharedDispatcher

	// mu guards pids.
	mu sync.RWMutex
	// pids has each open mailbox.
	pids map[mail.Address]*actor.PID
}

// NewSystem returns a system with no mailboxes. Shutdown must follow.
func NewSystem() *System {
	// Failures reach the log as incidents, with far more to go on.
	silent := actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) })
	return &System{actors: actor.NewActorSystem(silent), pids: map[mail.Address]*actor.PID{}}
}

// Open makes a mailbox, whose first message is [mail.Born]. Receive must not panic.
func (s *System) Open(address mail.Address, dispatch mail.Dispatch, receive func(mail.Message)) {
	var runner actor.Dispatcher
	switch dispatch {
	case mail.Alone:
		runner = actor.NewDefaultDispatcher(throughput)
	case mail.Inline:
		inline := &inlineDispatcher{}
		defer inline.spawned.Store(true)
		runner = inline
	case mail.Shared:
		runner = &s.shared
	}
	props := actor.PropsFromFunc(func(ctx actor.Context) {
		switch message := ctx.Message().(type) {
		case *actor.Started:
			receive(mail.Born{})
		case mail.Message:
			receive(message)
		}
	}, actor.WithDispatcher(runner))
	// Whoever the new actor writes to may answer at once, so hold their sends
	// until its address is known.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pids[address] = s.actors.Root.Spawn(props)
}

// Send puts a message in a mailbox. Mail for an address that has none is dropped.
func (s *System) Send(to mail.Address, message mail.Message) {
	s.mu.RLock()
	pid := s.pids[to]
	s.mu.RUnlock()
	if pid != nil {
		s.actors.Root.Send(pid, message)
	}
}

// Close drops a mailbox and its mail. A message that is being handled is finished.
func (s *System) Close(address mail.Address) {
	s.mu.Lock()
	pid := s.pids[address]
	delete(s.pids, address)
	s.mu.Unlock()
	if pid != nil {
		s.actors.Root.Stop(pid)
	}
}

// After runs work on a goroutine of its own once wait has passed.
func (*System) After(wait time.Duration, work func()) { time.AfterFunc(wait, work) }

// Shutdown ends the system.
func (s *System) Shutdown() { s.actors.Shutdown() }
