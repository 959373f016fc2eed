package actors

import (
	"context"
	"errors"
	"fmt"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// Failed delivers an error once recovery has given up and every stream has ended.
func (e *Engine) Failed() <-chan error { return e.failed }

// fail notes why the engine will not serve again. Only the first cause counts.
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
func (e *Engine) abandon(address mail.Address, failure mail.Failure) {
	cause := fmt.Sprintf("gave up because its %s keeps crashing, which is a bug in troupe: %s", address.Actor, failure.Cause)
	e.config.Logger.Error("The engine "+cause, "stack", failure.Stack)
	ending := messages.Ending{Reason: messages.ReasonError, Cause: "the engine " + cause}
	e.update(func() {
		e.draining = true
		if s := e.requests[address.ID]; address.Actor == tracing.Request && s != nil {
			if !s.hasEnding() {
				s.deliver(messages.Output{Ending: &ending})
			}
			delete(e.requests, s.number)
		}
		e.abortAll(ending)
		e.fail(cause)
	})
}
