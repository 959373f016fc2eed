package scheduler

import (
	"time"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// The masks of a chained row depend on the picks of the row before it. So they follow
// their step in a frame of their own, while the workers run its forward pass.
//
// Say that steps 1 and 2 are in flight. Step 1 reports, and each request answers with
// its next masks. Once all have, or the grace is over, step 2's masks are sent, and only
// then is step 3 planned. A row whose request has not answered is late: it samples
// nothing, and is computed again when its masks are there.

// masked reports whether j's request has a grammar.
func (j *job) masked() bool { return len(j.next.Masks) > 0 }

// owesMasks reports whether the oldest step still awaits its masks.
func (m *Machine) owesMasks() bool { return len(m.inFlight) > 0 && m.inFlight[0].awaitsMasks }

// graceAfter returns how long the requests have to answer a step. Masks may take half
// of the next one, which is guessed low so that a slow grammar holds up nobody else.
func (m *Machine) graceAfter(ended *flight) time.Duration {
	if !m.owesMasks() {
		return grace
	}
	share := min(1, float64(m.inFlight[0].step.Tokens())/float64(ended.step.Tokens()))
	return max(grace, time.Duration(share*float64(ended.result.Elapsed))/2)
}

// sendMasks gives every rank the masks that have come for the oldest step.
func (m *Machine) sendMasks() {
	f := m.inFlight[0]
	frame := messages.NoMasks(f.step)
	indexes := map[*byte]int{}
	for i := range f.shares {
		j := f.shares[i].job
		if !f.step.Rows[i].MasksFollow {
			continue
		}
		if j.state != stepping || j.consent != given {
			f.shares[i].late = true
			j.lastRowIsLate = j.state == stepping
			continue
		}
		row := messages.RowMasks{Row: i, Position: j.next.MaskPosition}
		for _, mask := range j.next.Masks[:min(len(j.next.Masks), f.shares[i].tokens)] {
			row.Masks = append(row.Masks, addDistinct(frame, indexes, mask))
		}
		frame.Rows = append(frame.Rows, row)
	}
	f.awaitsMasks = false
	m.Note(m.out, &tracing.Masked{Masks: frame})
	for rank := range m.cache.Ranks {
		m.out.Send(mail.Worker(rank), mail.Forward{Frame: frame})
	}
}

// addDistinct returns the index of a mask in a frame, and adds it if it is new. A grammar
// keeps the mask of each of its states, so equal masks are mostly the same memory.
// indexes has those so far, by the address of their first byte.
func addDistinct(frame *messages.Masks, indexes map[*byte]int, mask messages.Mask) int {
	var address *byte
	if len(mask) > 0 {
		address = &mask[0]
	}
	index, found := indexes[address]
	if !found {
		index = len(frame.Distinct)
		indexes[address] = index
		frame.Distinct = append(frame.Distinct, mask)
	}
	return index
}

// endLateRow takes back a row that sampled nothing. Nothing is chained to it.
func (s share) endLateRow() {
	j := s.job
	j.state = resident
	j.lastRow = nil
	j.lastRowIsLate = false
	j.planned -= s.tokens
}
