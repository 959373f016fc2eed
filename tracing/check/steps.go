package check

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// step is one that is in flight.
type step struct {
	*messages.Step
	// requests has the request of each row.
	requests []*request
	// given and reported say, for each rank, whether it has been given the step and
	// whether it has reported it.
	given, reported []bool
	// awaitsMasks is set while masks have yet to follow it.
	awaitsMasks bool
	// departed has the chain of each request that has left under it.
	departed map[*request][]link
}

// keepChain notes the chain of a request that is leaving, since its row may yet spoil it.
func (s *step) keepChain(r *request) {
	if s.departed == nil {
		s.departed = map[*request][]link{}
	}
	s.departed[r] = r.chain
}

func (c *Checker) plan(frame *messages.Step) *tracing.Violation {
	if violation := c.judgeFrame(frame); violation != nil {
		return violation
	}
	rows := len(frame.Rows)
	c.scratch.tables = cleared(c.scratch.tables, rows)
	c.scratch.slots = cleared(c.scratch.slots, len(c.slots))
	p := &proposal{Step: frame, requests: make([]*request, 0, rows), tables: c.scratch.tables, slots: c.scratch.slots}
	for i := range frame.Rows {
		if violation := c.judgeRow(p, &frame.Rows[i]); violation != nil {
			return violation
		}
	}
	s := &step{Step: frame, requests: p.requests, given: make([]bool, c.Ranks), reported: make([]bool, c.Ranks)}
	s.awaitsMasks = frame.AwaitsMasks()
	for i := range frame.Rows {
		c.applyRow(p, s, i)
	}
	c.lastStep = frame.ID
	c.steps = append(c.steps, s)
	return nil
}

func (e *epoch) stepsAtOnce() int {
	if e.Overlap {
		return 2
	}
	return 1
}

// cleared returns so many zero values, in the memory of old if that is enough.
func cleared[T any](old []T, count int) []T {
	clear(old)
	return slices.Grow(old[:0], count)[:count]
}

// inFlight returns the step with a number, or nil if it is not in flight.
func (e *epoch) inFlight(number uint64) *step {
	for _, s := range e.steps {
		if s.ID == number {
			return s
		}
	}
	return nil
}

// judgeFrame judges all of a step but its single rows.
func (c *Checker) judgeFrame(frame *messages.Step) *tracing.Violation {
	tokens := frame.Tokens()
	switch {
	case frame.CanaryTokens > 0 && len(frame.Rows) > 0:
		return broken(stepsAreBounded, 0, nil, "step %d is a canary, but has rows", frame.ID)
	case len(c.steps) >= c.stepsAtOnce() || frame.ID != c.lastStep+1:
		return broken(stepsAreBounded, 0, nil, "step %d was planned before step %d ended, or out of order", frame.ID, c.lastStep)
	case len(c.steps) > 0 && c.steps[0].awaitsMasks:
		return broken(stepsAreBounded, 0, nil, "step %d was planned before step %d had its masks", frame.ID, c.lastStep)
	case frame.Epoch != c.number:
		return broken(staleIsInert, 0, nil, "step %d carries epoch %d in epoch %d", frame.ID, frame.Epoch, c.number)
	case tokens > c.MaxStepTokens || len(frame.Rows) > c.MaxStepRows || frame.DraftTokens > c.DraftTokens:
		return broken(stepsAreBounded, 0, nil, "step %d has %d tokens in %d rows, with %d drafts", frame.ID, tokens, len(frame.Rows), frame.DraftTokens)
	}
	requests := make([]uint64, 0, 64)
	for i := range frame.Rows {
		requests = append(requests, frame.Rows[i].Request)
	}
	if request, found := repeated(requests); found {
		return broken(stepsAreBounded, request, nil, "request %d has a second row", request)
	}
	return nil
}

// running reports whether a live worker has a step and has not reported it.
func (c *Checker) running(s *step) bool {
	for rank, given := range s.given {
		if given && !s.reported[rank] && c.workers[uint64(rank)] == s.Generation {
			return true
		}
	}
	return false
}

func (c *Checker) endStep(detail *tracing.Stepped) *tracing.Violation {
	s := c.inFlight(detail.Step)
	switch {
	case s == nil || s != c.steps[0]:
		return broken(staleIsInert, 0, nil, "step %d ended, but is not the oldest in flight", detail.Step)
	case c.running(s) || !detail.Lost && slices.Contains(s.reported, false):
		return broken(stepsAreBounded, 0, nil, "step %d ended before every rank had reported it or been reaped", s.ID)
	case !detail.Lost && len(detail.Kept) < len(s.Rows), len(detail.Results) > 0 && len(detail.Results) < len(s.Rows):
		return broken(stepsAreBounded, 0, nil, "step %d ended without a result for each of its %d rows", s.ID, len(s.Rows))
	}
	for i, r := range s.requests {
		if !detail.Lost && r.nonFinite && detail.Kept[i] > 0 {
			return broken(writesArePrivate, r.number, nil, "request %d keeps a row that followed its non-finite logits", r.number)
		}
		if !detail.Lost && s.Rows[i].MasksFollow && (r.late || s.awaitsMasks) && detail.Kept[i] > 0 {
			return broken(stepsAreBounded, r.number, nil, "request %d keeps a row that had no masks", r.number)
		}
	}
	c.steps = slices.Delete(c.steps, 0, 1)
	for _, r := range s.requests {
		if r.step == s {
			r.step = nil
			r.row = nil
			r.late = false
		}
	}
	if detail.Lost {
		return nil
	}
	if s.CanaryTokens == c.MaxStepTokens {
		c.canaries++
	}
	for i, r := range s.requests {
		var result messages.RowResult
		if len(detail.Results) > 0 {
			result = detail.Results[i]
		}
		c.endRow(r, &s.Rows[i], &result, detail.Kept[i])
	}
	return nil
}

// endRow follows what a row has reported, of whose positions so many were kept.
func (c *Checker) endRow(r *request, row *messages.Row, result *messages.RowResult, kept int) {
	if !r.placed {
		return
	}
	if row.Chained && 0 < kept && kept <= len(result.Tokens) {
		// Each draft that was accepted is the pick before it.
		tokens := append([]int32{r.lastPick}, result.Tokens[:kept-1]...)
		for g := range c.groups() {
			r.tables[g].write(r.computed, tokens)
		}
	}
	r.reached = r.computed + row.Count()
	r.computed += kept
	r.nonFinite = r.nonFinite || result.NonFinite
	if r.nonFinite || len(result.Tokens) == 0 {
		return
	}
	r.lastPick = result.Tokens[len(result.Tokens)-1]
	if r.sequence != nil {
		// The last pick is the one token that has no KV yet.
		r.sequence.addPicks(result.Tokens, r.computed)
	}
}
