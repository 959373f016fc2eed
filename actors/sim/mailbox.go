package sim

import (
	"slices"
	"time"

	"troupe/actors/internal/mail"
)

// mailbox is one actor's. Its mail is read after random delays, or at once by
// whoever sends it, in the middle of the sender's effects.
type mailbox struct {
	receive func(mail.Message)
	// inline is set for [mail.Inline]. Actors that share a goroutine run in some of the
	// orders that any others do.
	inline bool
	// mail is not empty while the actor runs or is about to: it includes the message
	// being handled.
	mail   []mail.Message
	closed bool
}

// Open implements [tree.Runtime].
func (e *engine) Open(address mail.Address, dispatch mail.Dispatch, receive func(mail.Message)) {
	m := &mailbox{receive: receive, inline: dispatch == mail.Inline, mail: []mail.Message{mail.Born{}}}
	e.mailboxes[address] = m
	e.wake(m)
}

// Send implements [tree.Runtime].
func (e *engine) Send(to mail.Address, message mail.Message) {
	m := e.mailboxes[to]
	if m == nil {
		return
	}
	e.countMail(message)
	m.mail = append(m.mail, message)
	switch {
	case len(m.mail) > 1:
		// It is running, or has been woken.
	case e.runsAtOnce(m):
		e.report.Counts[InlineRuns]++
		for m.readOne() {
		}
	default:
		e.wake(m)
	}
}

// runsAtOnce decides whether an idle actor runs before its sender's next effect. In
// the server an inline one always does, and any other may, on another core.
func (e *engine) runsAtOnce(m *mailbox) bool {
	if m.inline {
		return e.dice.IntN(100) < e.setting.InlinePercent
	}
	return e.dice.IntN(100) < e.setting.ParallelPercent
}

func (e *engine) wake(m *mailbox) {
	e.clock.after(e.dice.delay(), func() {
		if m.readOne() {
			e.wake(m)
		}
	})
}

// readOne handles the oldest message, and reports whether another waits.
func (m *mailbox) readOne() bool {
	if m.closed {
		return false
	}
	m.receive(m.mail[0])
	m.mail = slices.Delete(m.mail, 0, 1)
	return len(m.mail) > 0
}

// Close implements [tree.Runtime].
func (e *engine) Close(address mail.Address) {
	if m := e.mailboxes[address]; m != nil {
		m.closed = true
		delete(e.mailboxes, address)
	}
}

// After implements [tree.Runtime].
func (e *engine) After(wait time.Duration, work func()) { e.clock.after(wait, work) }
