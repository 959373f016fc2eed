package request

import (
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// failedTwice begins the error of a request whose retry has failed too.
const failedTwice = "the request failed twice in a row: "

// interrupted handles a worker or engine restart.
func (t *requestState) interrupted(msg mail.Interrupted) {
	if msg.Forgotten {
		t.submitted = false
		t.leaving = false
	} else if !t.isCurrent(msg.Epoch) {
		return
	}
	if t.ending != nil {
		t.retireIfDone()
		return
	}
	t.progressReported = false
	if msg.Strike && t.accusation == "" {
		t.strike(msg)
		return
	}
	t.Move(t.out, interrupt, &tracing.Touched{Incident: msg.Incident, Strikes: t.strikes})
}

// retry starts the request over, or fails it if that has been tried.
func (t *requestState) retry(failure mail.Failure) {
	if t.ending != nil {
		return
	}
	incident := &tracing.Incident{
		Scope: tracing.ScopeRequest, Cause: failure.Cause, Stack: failure.Stack, Violation: failure.Violation,
	}
	if t.retried {
		t.end(messages.Ending{Reason: messages.ReasonError, Cause: failedTwice + failure.Cause})
		return
	}
	t.retried = true
	t.noCacheReads = true
	t.Move(t.out, retry, incident)
	t.leave()
}

// crashed retries, and then replays the lost message if nothing else would make
// up for it. Mail from the scheduler needs no replay: the request has left.
func (t *requestState) crashed(msg mail.Crashed) {
	if t.State == tracing.New {
		t.arrive()
	}
	lost, replays := msg.FirstLost()
	if lost == nil {
		// The lost effect may have been some of the output, and a stream has no gaps.
		t.end(messages.Ending{Reason: messages.ReasonError, Cause: "the request failed: " + msg.Failure.Cause})
		return
	}
	if replays == 1 {
		// The record of the retry went with the replay that crashed.
		t.retry(msg.Failure)
	}
	// After a crash in a replay the request ends first, so the next one is trivial.
	t.retried = t.retried || replays > 0
	t.retry(msg.Failure)
	if t.retired() {
		return
	}
	switch lost.(type) {
	case mail.Begin, mail.Left, mail.Interrupted, mail.Read, mail.Abort, mail.Move, mail.Convicted, mail.Acquitted:
		t.handle(lost)
	}
}

// suffer causes an injected fault. The scheduler may aim one at a request that has just
// ended, and so has nothing to recover. It gets that fault back, for another request.
func (t *requestState) suffer(fault mail.Fault) {
	if t.ending != nil && fault.Target == messages.FaultRequest {
		t.out.Send(mail.Scheduler(t.Epoch), fault)
		return
	}
	panic("injected fault in a request")
}
