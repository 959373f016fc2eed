package fleet

import (
	"sync/atomic"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/request"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
)

// Client is the reading end of one request. Only the request's present actor calls it,
// and the fleet when it makes that actor. Its other methods are as in [tree.Client].
type Client interface {
	// Placed says where the request is about to start. It must not call the fleet.
	Placed(engine int, number uint64)
	Observe(m *request.Machine)
	Deliver(output messages.Output)
	Retire()
}

// Siblings keeps the choices of one prompt together, so that the prompt is computed once.
// The zero value is ready for use.
type Siblings struct {
	// engine is the one that the latest of them was given to, or nil.
	engine *int
}

// Ticket is one request, on whichever engine has it.
type Ticket struct {
	// fleet is the one that made the ticket.
	fleet *Fleet
	// choice is the request as it arrived.
	choice tree.Choice
	// siblings are the choices of its prompt.
	siblings *Siblings
	// client takes its output.
	client Client
	// delivered counts the tokens that the client has been given. Only the present actor uses it.
	delivered int
	// ended is set once the client has been given an ending. The same goes for it.
	ended bool

	// stay is the present actor. The fleet's lock guards it and the fields below.
	stay *stay
	// read is the client's latest report, which a new actor is given too.
	read int
	// abort is the first ending from outside, or nil. A new actor is given that too.
	abort *messages.Ending
}

// TakeNumbers returns the first of a run of unused request numbers.
func (f *Fleet) TakeNumbers(count int) uint64 {
	return f.lastNumber.Add(uint64(count)) - uint64(count) + 1
}

// NewTicket prepares a request. That may take a while, since it hashes the prompt.
func (f *Fleet) NewTicket(choice tree.Choice, siblings *Siblings, client Client) *Ticket {
	t := &Ticket{fleet: f, choice: choice, siblings: siblings, client: client}
	t.hashPrompt()
	return t
}

// Start gives the request to an engine. Until then the other methods do nothing.
func (t *Ticket) Start() {
	t.fleet.change(func() { t.fleet.place(t, t.choice, t.fleet.engines[0]) })
}

// Read reports how many tokens the client has taken in all.
func (t *Ticket) Read(tokens int) {
	t.fleet.change(func() {
		t.read = max(t.read, tokens)
		t.tell(mail.Read{Tokens: t.read})
	})
}

// Abort ends the request, unless it has ended.
func (t *Ticket) Abort(ending messages.Ending) {
	t.fleet.change(func() {
		if t.abort == nil {
			t.abort = &ending
		}
		t.tell(mail.Abort{Ending: ending})
	})
}

func (t *Ticket) tell(message mail.Message) {
	if t.stay != nil {
		t.fleet.send(t.stay.engine, mail.Request(t.stay.number), message)
	}
}

// stay is one actor of a request. It is that actor's [tree.Client].
type stay struct {
	// ticket is the request.
	ticket *Ticket
	// engine has the actor.
	engine *engine
	// number is the request's number there.
	number uint64
	// prompt names the prompt's blocks, as that engine does.
	prompt []*tracing.Content
	// backlogTokens is what the engine lacked of the request, until its first token there.
	backlogTokens atomic.Int64
	// told is the order that it was last given, or nil. The fleet's lock guards it.
	told mail.Message
	// departed is set once the request has a later stay. Only the actor uses it.
	departed bool
}

func (s *stay) Observe(m *request.Machine) {
	if !s.departed {
		s.ticket.client.Observe(m)
	}
}

func (s *stay) Deliver(output messages.Output) {
	s.endBacklog()
	s.ticket.delivered += len(output.Tokens)
	s.ticket.client.Deliver(output)
	s.ticket.ended = output.Ending != nil
}

func (s *stay) addBacklog(tokens int) {
	s.backlogTokens.Store(int64(tokens))
	s.engine.backlogTokens.Add(int64(tokens))
}

func (s *stay) endBacklog() {
	if s.backlogTokens.Load() > 0 {
		s.engine.backlogTokens.Add(-s.backlogTokens.Swap(0))
	}
}

func (s *stay) Retire() {
	if s.departed {
		return
	}
	s.ticket.fleet.change(func() {
		s.remove()
		// A slow client may keep the ticket long after the queue has given back this room.
		s.ticket.choice = tree.Choice{}
		s.prompt = nil
	})
	s.ticket.client.Retire()
}

func (s *stay) remove() {
	s.endBacklog()
	delete(s.engine.stays, s.number)
}

// Depart starts the request's next actor, and repeats what the last may have missed.
func (s *stay) Depart(handover *request.Handover) {
	if s.departed {
		return
	}
	t := s.ticket
	f := t.fleet
	choice := t.choice
	choice.Number = f.TakeNumbers(1)
	choice.Handover = handover
	choice.Joined = &tracing.Joined{From: s.engine.number, Was: s.number, OutputTokens: t.delivered}
	t.hashPrompt()
	f.change(func() {
		s.remove()
		f.place(t, choice, s.engine)
		s.departed = true
		t.tell(mail.Read{Tokens: t.read})
		if t.abort != nil {
			t.tell(mail.Abort{Ending: *t.abort})
		}
	})
}

// Drop ends a request whose actor has been abandoned, and so cannot end it.
func (f *Fleet) Drop(engine int, number uint64, ending messages.Ending) {
	var s *stay
	f.change(func() {
		e := f.engines[engine]
		s = e.stays[number]
		f.send(e, mail.Supervisor, mail.Gone{Request: number})
	})
	if s == nil {
		return
	}
	if !s.ticket.ended {
		s.Deliver(messages.Output{Ending: &ending})
	}
	s.Retire()
}
