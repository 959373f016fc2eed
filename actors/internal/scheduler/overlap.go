package scheduler

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// If the workers allow it, the next step is planned and sent while one runs. A prompt
// simply goes on where its chunk ends. A job that samples gets a chained row, whose
// tokens only the workers know.
//
// That plan never preempts, since the room of a job in a step would not come back in
// time. If it would have to, it is given up: the running step ends, and the next is
// planned with nothing in flight. The same goes for a suspect, which must run alone.

// mayOverlap reports whether a second step may be planned now.
func (m *Machine) mayOverlap() bool {
	return m.cache.Overlap && m.State == tracing.Stepping && !m.inFlight[0].exclusive && !m.canaryWanted && !m.faultWaitsForSteps()
}

// isLong reports whether a step takes so long that the next plan should wait for its end.
// The device then idles for a small share of that time, and a request that arrives
// meanwhile does not wait out a second such step.
func (m *Machine) isLong(step *messages.Step) bool {
	return m.LongStepTokens > 0 && step.Tokens() >= m.LongStepTokens
}

// planTwo follows a first step with a second at once, if it may. The next mail may
// well be that step's report, and steps would then go on one at a time.
func (m *Machine) planTwo() {
	m.plan()
	if m.mayOverlap() {
		m.plan()
	}
}

// chains reports whether j's next row would be a chained one.
func (j *job) chains() bool { return j.state == stepping && j.lastRow.Sample }

// mayChain reports whether j's request will want another row, whatever its row in
// flight produces, unless it stops. A job runs only so far ahead of the answers, since
// any of them may be that it has stopped.
func (j *job) mayChain() bool {
	return j.permittedDrafts() >= 0 && len(j.unanswered) <= 1 && !j.lastRowIsLate
}

// permittedDrafts returns how many drafts the permit leaves for a chained row. It is
// negative if the row in flight may use the permit up.
func (j *job) permittedDrafts() int {
	mostOutput := len(j.Tokens.Output) + 1 + j.lastRow.Drafts
	return j.next.PermitTokens - mostOutput - 1
}

// availableDrafts returns how many drafts j's next row could verify.
func (m *Machine) availableDrafts(j *job) int {
	if j.chains() {
		return min(m.inFlight[0].step.DraftTokens, j.permittedDrafts())
	}
	return len(j.next.Drafts)
}

// chainedRow begins after the row in flight, less the drafts which that one rejects.
func (s share) chainedRow() messages.Row {
	j := s.job
	spread := j.lastRow.Drafts
	return messages.Row{
		Request: j.Request, Slot: j.slot, Chained: true, Position: j.planned - spread, Spread: spread,
		Drafts: s.tokens - 1, Sample: true, MasksFollow: j.masked(),
	}
}

// resolve returns a row of j that has just been reported, as the workers computed it.
func (j *job) resolve(row *messages.Row) *messages.Row {
	if !row.Chained {
		return row
	}
	drafts := j.drafts[:min(row.Drafts, len(j.drafts))]
	return &messages.Row{
		Request: row.Request, Slot: row.Slot, Position: j.computed, Drafts: len(drafts), Sample: true,
		Tokens: slices.Concat(j.Tokens.Range(j.computed, j.computed+1), drafts),
	}
}
