package request

import (
	"fmt"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// A strike is a restart that the request may have caused. It runs alone after
// [strikesInARow] with no step of its own finished between them, or after
// [mostStrikes] that each came before it had got as far as before.
//
// So a request whose first chunk always faults is alone from its third try. One
// that faults at its 5,000th token finishes other chunks on each try, and is alone
// from its sixth. An innocent one, recomputed from the start after each of four
// faults, is never alone.
const (
	strikesInARow = 2
	mostStrikes   = 5
)

// suspicion is what speaks against a request. Getting further than ever before
// clears all of it.
type suspicion struct {
	// strikes counts all of the request's strikes.
	strikes int
	// inARow counts those since it last finished a step.
	inARow int
	// failedAlone is set once it has had a strike while it ran alone.
	failedAlone bool
	// retried is set once it has started over after a failure of its own.
	retried bool
	// noCacheReads makes its next submission compute every position.
	noCacheReads bool
	// accusation, if not empty, is the error that it ends with if a full canary
	// passes. Until the supervisor answers, it stays away from the scheduler.
	accusation string
}

func (s suspicion) alone() bool {
	return s.failedAlone || s.inARow >= strikesInARow || s.strikes >= mostStrikes
}

// reach notes that a step has computed the request up to a number of positions.
func (t *requestState) reach(positions int) {
	t.steps++
	t.inARow = 0
	if positions <= t.furthest {
		return
	}
	t.furthest = positions
	t.suspicion = suspicion{}
	t.fruitlessMoves = 0
	if !t.progressReported {
		t.progressReported = true
		t.out.Send(mail.Supervisor, mail.Progressed{})
	}
}

// strike answers a restart that the request may have caused.
func (t *requestState) strike(msg mail.Interrupted) {
	t.failedAlone = t.alone()
	t.strikes++
	t.inARow++
	t.Move(t.out, interrupt, &tracing.Touched{Incident: msg.Incident, Strikes: t.strikes})
	// A scheduler that crashed may have found a prefix and never told of it.
	readCache := t.mayReadCache && (t.foundPrefix || msg.Forgotten)
	switch {
	case !t.failedAlone:
		t.proceed()
	case readCache:
		// The fault may lie in a cached block, and not in the request.
		t.noCacheReads = true
		t.leave()
	default:
		t.accuse(fmt.Sprintf("the engine failed %d times on this request, the last with nothing else running, "+
			"and works without it; see the incidents in the server's log", t.strikes))
	}
}

// nonFinite starts the request over with no cache reads. The second time, either
// it or the device is at fault.
func (t *requestState) nonFinite() {
	const cause = "the model produced non-finite logits"
	if !t.retried {
		t.retry(mail.Failure{Cause: cause})
		return
	}
	t.Move(t.out, interrupt, nil)
	t.accuse(failedTwice + cause)
}

func (t *requestState) accuse(accusation string) {
	t.accusation = accusation
	t.Note(t.out, &tracing.Deferred{Reason: tracing.WaitCanary})
	t.leave()
	t.out.Send(mail.Supervisor, mail.Accused{Request: t.ID})
}

// convicted ends the request as the culprit.
func (t *requestState) convicted() {
	if t.ending == nil {
		t.culprit = true
		t.end(messages.Ending{Reason: messages.ReasonError, Cause: t.accusation})
	}
}
