package request

import (
	"fmt"
	"slices"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// A fault that costs a keeper gives no strike, so a request that causes one could take
// it from engine to engine. A move is fruitless if the request has run on the engine that
// it leaves, and has not got further since. After so many of those, it waits out a long
// recovery where it is. After so many, it fails if its engine gives up.
const (
	movesBeforeWaiting = 1
	movesBeforeFailing = 2
)

// Handover is what a request takes to another engine.
type Handover struct{ progress progress }

// Handover returns that of a request that is Moving.
func (m *Machine) Handover() *Handover {
	taken := m.state.progress
	taken.output = slices.Clip(taken.output)
	// Only a canary of the engine on which it failed can convict it. It keeps its strikes,
	// so the next engine accuses it after one more fault.
	taken.accusation = ""
	return &Handover{taken}
}

// move leaves for another engine. For this one, that is the request's ending.
func (t *requestState) move(msg mail.Move) {
	switch {
	case t.ending != nil:
		return
	case t.ranHere && !msg.GaveUp && t.fruitlessMoves >= movesBeforeWaiting:
		return
	case t.ranHere && t.fruitlessMoves >= movesBeforeFailing:
		t.end(messages.Ending{Reason: messages.ReasonError, Cause: fmt.Sprintf(
			"%d engines in a row failed while they ran this request; see the server's log", t.fruitlessMoves+1)})
		return
	case t.ranHere:
		t.fruitlessMoves++
	}
	t.ending = &messages.Ending{}
	t.leave()
	t.Move(t.out, move, &tracing.Departed{OutputTokens: len(t.output)})
	t.out.Do(mail.Depart{})
	t.retireIfDone()
}
