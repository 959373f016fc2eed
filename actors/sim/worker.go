package sim

import (
	"fmt"
	"slices"
	"time"

	"troupe/messages"
)

// slot is what a worker remembers of a request.
type slot struct {
	number  uint64
	request *messages.Request
	tags    []tag
	tables  [messages.MaxGroups][]messages.Page
	// next is the row that would go on from its last: the last pick and all the drafts.
	next messages.Row
}

func (r *rank) serveWorker(frame messages.Frame) {
	switch frame := frame.(type) {
	case *messages.StartWorker:
		r.startWorker()
	case *messages.Step:
		r.steps = append(r.steps, frame)
		if len(r.steps) == 1 {
			r.step(r.resolve(frame))
		}
	case *messages.Masks:
		r.takeMasks(frame)
	}
}

// resolve returns a step with each chained row as the one before it has left it.
func (r *rank) resolve(step *messages.Step) *messages.Step {
	resolved := *step
	resolved.Rows = slices.Clone(step.Rows)
	for i := range resolved.Rows {
		row := &resolved.Rows[i]
		if s := r.slots[row.Slot]; row.Chained && s != nil {
			if s.next.Position < row.Position || s.next.Position > row.Position+row.Spread {
				r.fail(fmt.Sprintf("wrong range: request %d goes on at %d, outside its chained row", row.Request, s.next.Position), nil)
				return &messages.Step{}
			}
			row.Position = s.next.Position
			row.Tokens = s.next.Tokens[:1+row.Drafts]
		}
	}
	return &resolved
}

// step reads and spoils as it begins, and reads and writes at its end, so that
// pages reused at any moment in between show.
func (r *rank) step(step *messages.Step) {
	for i := range step.Rows {
		if row := &step.Rows[i]; r.begin(row) {
			r.read(row)
			r.write(row, false)
		}
	}
	if r.failure != nil {
		return
	}
	duration := time.Millisecond + r.dice.upTo(4*time.Millisecond)
	if r.faults(step) {
		r.deviceFault(duration, messages.DamageDevice)
		return
	}
	if r.device.shows(losesMemory) {
		r.deviceFault(duration, messages.DamageMemory)
		return
	}
	r.worker.later(duration, func() { r.afterMasks(step, func() { r.endStep(step, duration) }) })
}

// endStep samples, reports, and begins the next step if that has come.
func (r *rank) endStep(step *messages.Step, duration time.Duration) {
	r.readNaN = nil
	done := &messages.StepDone{ID: step.ID, Epoch: step.Epoch, Generation: step.Generation, Elapsed: duration}
	for i := range step.Rows {
		row := &step.Rows[i]
		var result messages.RowResult
		if isLate(row) {
			r.slots[row.Slot].next = messages.Row{Position: -1}
		} else {
			finite := r.read(row) && !r.device.shows(spoilsLogits)
			r.write(row, true)
			if result = r.sample(row, step); !finite {
				result = messages.RowResult{NonFinite: true}
			}
		}
		if r.number == 0 {
			done.Rows = append(done.Rows, result)
		}
	}
	r.nanOfStep[step.ID] = r.readNaN
	r.steps = r.steps[1:]
	if len(r.steps) > 0 {
		r.step(r.resolve(r.steps[0]))
	}
	r.followNaN(done)
	r.worker.say(done)
}

// exposeNaN marks the NaN that a step read, now that its report has reached the front.
func (r *rank) exposeNaN(step uint64) {
	for _, p := range r.nanOfStep[step] {
		if p.slots[0] == notANumber {
			p.slots[0] = reportedNaN
		}
	}
	delete(r.nanOfStep, step)
}

// deviceFault spoils the whole pool, and tells of it only later.
func (r *rank) deviceFault(after time.Duration, damage messages.Damage) {
	clear(r.memory[messages.Device])
	r.worker.lastWords = &messages.Failure{Cause: "injected fault on the device", Damage: damage}
	r.worker.later(after, r.worker.Kill)
	r.followDeviceFault()
}

// begin applies a row to its slot.
func (r *rank) begin(row *messages.Row) bool {
	if row.Start != nil {
		s := &slot{number: row.Request, request: r.sent[row.Request-1]}
		if problem := r.copySibling(s, row.Start); problem != "" {
			r.fail(fmt.Sprintf("wrong start: on rank %d, request %d %s", r.number, row.Request, problem), nil)
			return false
		}
		for _, token := range row.Start.History {
			s.tags = append(s.tags, tagAfter(s.request, s.tags, token))
		}
		r.slots[row.Slot] = s
	}
	s := r.slots[row.Slot]
	if s == nil || s.number != row.Request || row.Position > len(s.tags) {
		r.fail(fmt.Sprintf("rank %d got a row of request %d for a slot that was not started for it", r.number, row.Request), nil)
		return false
	}
	s.tags = s.tags[:row.Position]
	for _, token := range row.Tokens {
		s.tags = append(s.tags, tagAfter(s.request, s.tags, token))
	}
	for g, table := range row.Tables {
		if len(table.Pages) > 0 {
			at := table.FirstBlock * r.setting.Layout.PagesPerBlock[g]
			s.tables[g] = append(slices.Grow(s.tables[g], at)[:at], table.Pages...)
		}
	}
	return true
}

// copySibling gives a new slot what its Start leaves to another, and returns what
// is wrong with the result, or "".
func (r *rank) copySibling(s *slot, start *messages.Start) string {
	stopTokens := start.Sampling.StopTokens
	if named := start.Sibling; named != nil {
		sibling := r.slots[named.Slot]
		if sibling == nil || sibling.number != named.Request || named.Tokens > len(sibling.tags) {
			return "names a sibling that its slot does not hold"
		}
		stopTokens = sibling.request.Sampling.StopTokens
		s.tags = slices.Clone(sibling.tags[:named.Tokens])
	}
	if !slices.Equal(stopTokens, s.request.Sampling.StopTokens) {
		return "got options that are not its own"
	}
	return ""
}

// visit calls each for every page of group g with positions in [from, to), with
// the slots of those positions and the tags that belong there.
func (r *rank) visit(s *slot, g messages.Group, from, to int, each func(p *page, part int, slots, tags []tag)) {
	size := r.setting.Layout.PagesPerBlock[g]
	for from < to {
		block, offset := from/messages.BlockTokens, from%messages.BlockTokens
		count := min(to-from, messages.BlockTokens-offset)
		for i, id := range s.tables[g][block*size:][:size] {
			p := &r.memory[messages.Device][id]
			each(p, partOf(g, i), p.slots[offset:offset+count], s.tags[from:from+count])
		}
		from += count
	}
}

// read checks every key that a row sees, and reports whether all are finite.
func (r *rank) read(row *messages.Row) (finite bool) {
	s, finite := r.slots[row.Slot], true
	for g := range messages.Group(r.setting.Layout.Groups()) {
		from := 0
		if g == messages.Window {
			from = max(0, row.Position-r.setting.Layout.WindowTokens+1)
		}
		r.visit(s, g, from, row.Position, func(p *page, part int, slots, tags []tag) {
			switch {
			case p.part == part && slices.Equal(slots, tags):
			case slices.Contains(slots, notANumber), slices.Contains(slots, reportedNaN):
				r.readNaN = append(r.readNaN, p)
				finite = false
			default:
				r.fail(fmt.Sprintf("wrong read: on rank %d, request %d at position %d found other content in a %s block",
					r.number, row.Request, row.Position, g), nil)
			}
		})
	}
	if r.number == 0 && row.Position > 0 && r.nonFinite {
		r.nonFinite, finite = false, false
		r.visit(s, messages.Full, 0, 1, func(p *page, _ int, slots, _ []tag) {
			slots[0] = notANumber
			r.readNaN = append(r.readNaN, p)
		})
	}
	return finite
}

func (r *rank) write(row *messages.Row, complete bool) {
	s := r.slots[row.Slot]
	for g := range messages.Group(r.setting.Layout.Groups()) {
		r.visit(s, g, row.Position, len(s.tags), func(p *page, part int, slots, tags []tag) {
			if p.part = part; complete {
				copy(slots, tags)
			} else {
				clear(slots)
			}
		})
	}
}

// sample verifies, accepts and drafts. A draft is right two times in three, and
// is the same on every rank.
func (r *rank) sample(row *messages.Row, step *messages.Step) (result messages.RowResult) {
	for _, target := range row.Targets {
		result.PromptScores = append(result.PromptScores, messages.Score{Token: target})
	}
	if !row.Sample {
		return result
	}
	s := r.slots[row.Slot]
	seed, first := s.request.Sampling.Seed, len(row.Tokens)-row.Drafts
	drafts := row.Drafts
	if row.MasksFollow {
		drafts = min(drafts, len(row.Masks)-1)
	}
	for i := 0; i == 0 || i <= drafts && row.Tokens[first+i-1] == result.Tokens[i-1]; i++ {
		var mask messages.Mask
		if len(row.Masks) > 0 {
			mask = row.Masks[i]
		}
		result.Tokens = append(result.Tokens, pick(s.tags[row.Position+first+i-1], seed, mask))
	}
	tags := slices.Clone(s.tags[:row.Position+first+len(result.Tokens)-1])
	for token := result.Tokens[len(result.Tokens)-1]; len(result.Drafts) < step.DraftTokens; {
		tags = append(tags, tagAfter(s.request, tags, token))
		token = pick(tags[len(tags)-1], seed, nil)
		if chance := mix(uint64(tags[len(tags)-1]), step.ID); chance%3 == 0 {
			token = int32(chance >> 8 % imageToken)
		}
		result.Drafts = append(result.Drafts, token)
	}
	last := len(result.Tokens) - 1
	s.next = messages.Row{Position: row.Position + first + last, Tokens: slices.Concat(result.Tokens[last:], result.Drafts)}
	return result
}
