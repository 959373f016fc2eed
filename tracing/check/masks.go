package check

import (
	"troupe/messages"
	"troupe/tracing"
)

// mask judges the masks that follow a step. They come once, when the step before has
// ended, and each row's are for the position at which that step has left its request.
func (c *Checker) mask(frame *messages.Masks) *tracing.Violation {
	s := c.inFlight(frame.Step)
	if s == nil || s != c.steps[0] || !s.awaitsMasks || frame.Epoch != s.Epoch || frame.Generation != s.Generation {
		return broken(staleIsInert, 0, nil, "masks were sent for step %d, which is not waiting for them", frame.Step)
	}
	inTime := make([]bool, len(s.Rows))
	for _, given := range frame.Rows {
		if given.Row < 0 || given.Row >= len(s.Rows) || !s.Rows[given.Row].MasksFollow || len(given.Masks) == 0 {
			return broken(stepsAreBounded, 0, nil, "row %d of step %d got %d masks", given.Row, s.ID, len(given.Masks))
		}
		if r := s.requests[given.Row]; !r.placed || given.Position != r.computed {
			return broken(staleIsInert, r.number, nil, "request %d goes on at %d, but its masks are for %d", r.number, r.computed, given.Position)
		}
		inTime[given.Row] = true
	}
	s.awaitsMasks = false
	for i, r := range s.requests {
		r.late = s.Rows[i].MasksFollow && !inTime[i]
	}
	return nil
}
