package runner

import (
	"slices"

	"troupe/gpu/internal/ops"
)

// shape fixes the size and address of every tensor of a round.
type shape struct {
	sequences, tokens, picks int
	// short and shortRows are as in ops.Batch.
	short, shortRows int
	// drafts is how many tokens to draft for each sequence.
	drafts int
}

// maxGraphTokens bounds a captured round. A larger one keeps the device busy for
// longer than its launches take.
const maxGraphTokens = 512

func (w work) isShort() bool { return w.Count() <= ops.MaxShortRows && len(w.Images) == 0 }

func (w work) picks() int {
	if !w.Sample {
		return 0
	}
	return 1 + w.Drafts
}

// shapeOf moves the short rows to the front and returns the shape of their round.
// If every row only decodes, that is padded so that few graphs serve all batches.
func (r *Runner) shapeOf(rows []work, drafts int) (s shape, replayable bool) {
	s.sequences = len(rows)
	replayable = r.graphs.capturer != nil
	var long []work
	for _, w := range rows {
		s.tokens, s.picks = s.tokens+w.Count(), s.picks+w.picks()
		replayable = replayable && w.isShort() && w.picks() == w.Count() && len(w.Targets) == 0
		if w.isShort() {
			rows[s.short] = w
			s.short, s.shortRows = s.short+1, max(s.shortRows, w.Count())
		} else {
			long = append(long, w)
		}
	}
	copy(rows[s.short:], long)
	if r.model.Drafter != nil && slices.ContainsFunc(rows, func(w work) bool { return w.Sample }) {
		s.drafts = drafts
	}
	if !replayable {
		return s, false
	}
	padded := s
	padded.sequences = min(roundUp(s.sequences), r.setup.MaxStepRows)
	padded.tokens = min(roundUp((s.tokens+s.shortRows-1)/s.shortRows), padded.sequences) * s.shortRows
	padded.short, padded.picks = padded.sequences, padded.tokens
	if padded.tokens > min(maxGraphTokens, r.setup.MaxStepTokens) {
		return s, false
	}
	return padded, true
}

// roundUp keeps counts up to 8, and above that leaves four in each doubling.
func roundUp(count int) int {
	unit := 1
	for count > 8*unit {
		unit *= 2
	}
	return (count + unit - 1) / unit * unit
}
