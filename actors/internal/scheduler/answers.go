package scheduler

import "troupe/actors/internal/mail"

// A request answers each step that gives it tokens, and each strike, in order: with
// Continue, Pause or Leave. The KV of a row is committed only once the request has
// answered all before it, so that a chained row after a stop commits nothing.

// ask notes that j's request owes an answer.
func (j *job) ask() {
	j.consent = asked
	j.unanswered = append(j.unanswered, j.computed)
}

// answer takes a request's word on its oldest open question, or on none if it
// only says that its client reads again.
func (m *Machine) answer(j *job, word consent) {
	if len(j.unanswered) > 1 {
		j.unanswered = j.unanswered[1:]
		if j.state == resident || j.state == stepping {
			m.handleFor(j, func() { m.cache.Commit(j.kv, j.unanswered[0]) })
		}
		return
	}
	j.unanswered = j.unanswered[:0]
	j.consent = word
	m.stopAwaiting(j)
}

// await makes the next plan wait for j's answer, for as long as the grace lasts.
func (m *Machine) await(j *job) {
	j.awaitedAfter = m.lastReported
	m.awaited++
}

func (m *Machine) stopAwaiting(j *job) {
	if j.awaitedAfter == m.lastReported && m.awaited > 0 {
		m.awaited--
	}
	j.awaitedAfter = 0
}

func (m *Machine) proceed(msg mail.Continue) {
	if j := m.jobs[msg.Request]; j != nil {
		j.next = msg.Next
		m.answer(j, given)
	}
}

func (m *Machine) pause(request uint64) {
	if j := m.jobs[request]; j != nil {
		// Its masks are spent, and any number of requests may stay paused.
		j.next.Masks = nil
		m.answer(j, withheld)
	}
}

func (m *Machine) leave(request uint64) {
	if j := m.jobs[request]; j != nil {
		m.stopAwaiting(j)
		m.handleFor(j, func() { m.dismiss(j) })
	}
	m.out.Send(mail.Request(request), mail.Left{Epoch: m.Epoch})
}
