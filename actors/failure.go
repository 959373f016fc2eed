package actors

import (
	"context"
	"errors"
	"fmt"

	"troupe/actors/internal/fleet"
	"troupe/actors/internal/mail"
	"troupe/tracing"
)

// Failed delivers an error once every engine has given up and every stream has ended.
func (e *Engine) Failed() <-chan error { return e.failed }

// fail notes why no engine will serve again. Only the first cause counts.
// The caller holds the lock.
func (e *Engine) fail(cause string) {
	if e.failure != "" {
		return
	}
	e.failure = cause
	if e.started() {
		go func() {
			_ = e.await(context.Background(), e.streamsEnded) // It has no deadline to miss.
			e.failed <- errors.New("the engine " + cause)
		}()
	}
}

// streamsEnded reports whether every stream has its ending. The caller holds the lock.
func (e *Engine) streamsEnded() bool {
	for _, s := range e.requests {
		if !s.hasEnding() {
			return false
		}
	}
	return true
}

// abandon gives up because an actor cannot handle its own crash. Others may wait
// for that actor for ever, and it may be the supervisor, so this relies on none.
func (m *member) abandon(address mail.Address, failure mail.Failure) {
	cause := fmt.Sprintf("gave up because its %s keeps crashing, which is a bug in troupe: %s", address.Actor, failure.Cause)
	m.logger.Error("The engine "+cause, "stack", failure.Stack)
	if address.Actor == tracing.Request {
		m.front.fleet.Drop(m.number, address.ID, fleet.GaveUp(cause))
	}
	m.giveUp(cause)
}

func (m *member) giveUp(cause string) {
	m.front.fleet.GiveUp(m.number, cause)
	m.front.followFleet()
}

// logChange tells of an engine that has gone out or come back while others serve.
func (m *member) logChange(before, after fleet.Status) {
	switch {
	case before.Cause == "" && after.Cause != "":
		m.logger.Error("An engine is out, and will be retried until it works", "cause", after.Cause)
	case before.Cause != after.Cause && after.Cause != "":
		m.logger.Warn("An engine is still out", "cause", after.Cause)
	case before.Cause != "" && after.TakesWork:
		m.logger.Info("An engine is back, and takes work")
	}
}
