package scheduler

import (
	"troupe/actors/internal/cache"
	"troupe/actors/internal/mail"
	"troupe/tracing"
)

func (m *Machine) enqueue(msg mail.Enqueue) {
	j := &job{Job: msg.Job, consent: withheld}
	if msg.Next != nil {
		j.consent = given
		j.next = *msg.Next
	}
	m.jobs[j.Request] = j
	m.addWaiting(j)
	note := &tracing.Enqueued{
		Request: j.Request, Reply: j.Prompt.Reply, Prompt: j.Prompt.Number, Priority: j.Priority,
		Tokens: j.Tokens.Len(), PromptTokens: j.promptTokens(),
	}
	for _, image := range j.Images {
		note.Images = append(note.Images, tracing.Span{Start: image.Start, End: image.End()})
	}
	m.handleFor(j, func() {
		m.cache.Unpark(j.Request)
		m.Note(m.out, note)
	})
	if m.State == tracing.Recovering {
		m.passOver(j, tracing.WaitRecovery)
	}
}

// answered returns the job of a request that has spoken, or nil if it is unknown.
func (m *Machine) answered(request uint64) *job {
	j := m.jobs[request]
	if j == nil {
		return nil
	}
	if j.awaitedAfter == m.lastStep && m.awaited > 0 {
		m.awaited--
	}
	j.awaitedAfter = 0
	return j
}

func (m *Machine) proceed(msg mail.Continue) {
	if j := m.answered(msg.Request); j != nil {
		j.consent = given
		j.next = msg.Next
	}
}

func (m *Machine) pause(request uint64) {
	if j := m.answered(request); j != nil {
		j.consent = withheld
		// Its masks are spent, and any number of requests may stay paused.
		j.next.Masks = nil
	}
}

func (m *Machine) leave(request uint64) {
	if j := m.answered(request); j != nil {
		m.handleFor(j, func() { m.dismiss(j) })
	}
	m.out.Send(mail.Request(request), mail.Left{Epoch: m.Epoch})
}

// dismiss forgets a job. A step that it is in keeps its KV until that step ends.
func (m *Machine) dismiss(j *job) {
	m.cache.Release(j.Request, cache.Finished)
	if j.state != queued {
		m.endRun(j)
	}
	m.removeWaiting(j)
	j.state = gone
	delete(m.jobs, j.Request)
	m.Note(m.out, &tracing.Displaced{Request: j.Request, Gone: true})
}

// preempt takes a job's KV, which the cache then keeps for its return. If a
// waiting job that outranks it is the cause, that is by.
func (m *Machine) preempt(j, by *job) {
	m.requeue(j, cache.Preempted, by)
	m.out.Send(j.address(), mail.Preempted{Epoch: m.Epoch})
}

// requeue puts a running job back in the queue, with the turn that it had.
func (m *Machine) requeue(j *job, reason cache.Reason, by *job) {
	turn := j.place.turn
	m.cache.Release(j.Request, reason)
	m.endRun(j)
	m.giveBackTurn(j.reply, turn)
	note := &tracing.Displaced{Request: j.Request}
	if by != nil {
		note.By = by.Request
	}
	m.Note(m.out, note)
}

// endRun frees a running job's slot, and moves it to the queue.
func (m *Machine) endRun(j *job) {
	m.moveToWaiting(j)
	m.freeSlots = append(m.freeSlots, j.slot)
	j.state = queued
	j.run = run{}
}

// passOver tells a waiting request why, if the reason is new.
func (m *Machine) passOver(j *job, reason tracing.WaitReason) {
	if j.reason != reason {
		j.reason = reason
		m.out.Send(j.address(), mail.Wait{Epoch: m.Epoch, Reason: reason})
	}
}
