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

// dismiss forgets a job. A step that it is in keeps its KV until that step ends.
func (m *Machine) dismiss(j *job) {
	if j.state != queued {
		m.cache.Release(j.kv, cache.Finished)
		m.endRun(j)
	}
	m.removeWaiting(j)
	j.state = gone
	delete(m.jobs, j.Request)
	m.Note(m.out, &tracing.Displaced{Request: j.Request, Gone: true})
}

// preempt takes a job's KV, which the cache then keeps for its return.
// The job that needs its room is needy.
func (m *Machine) preempt(j, needy *job) {
	m.requeue(j, cache.Preempted, needy)
	m.out.Send(j.address(), mail.Preempted{Epoch: m.Epoch})
}

// requeue puts a running job back in the queue, with the turn that it had.
// If no other job needs its room, needy is nil.
func (m *Machine) requeue(j *job, reason cache.Reason, needy *job) {
	turn := j.place.turn
	m.cache.Release(j.kv, reason)
	m.endRun(j)
	m.giveBackTurn(j.reply, turn)
	note := &tracing.Displaced{Request: j.Request}
	if needy != nil {
		note.For = needy.Request
		// A paused job makes way for any, and a running one for those before it, whatever their rank.
		if needy.state == queued && j.consent != withheld {
			note.By = needy.Request
		}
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
