package runner

import (
	"fmt"
	"slices"
	"sync"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// work is a row on its way through a round.
type work struct {
	*messages.Row
	// slot has what is known of its request.
	slot *slot
	// promptScoring is from there. The next step may give the slot away before this one is collected.
	promptScoring messages.Scoring
	// result is its entry in the step's results.
	result *messages.RowResult
	// sequence is the row's place in the round, once it is packed.
	sequence ops.Sequence
	// follows is what a chained row begins with.
	follows *sequel
	// sequel is how the row goes on, from when its picks are queued. It is nil if it has none.
	sequel *sequel
	// masksPosition is where the masks that followed the row were made for.
	masksPosition int
}

// late reports whether the row's masks have not come, once the step's have.
func (w *work) late() bool { return w.MasksFollow && len(w.Masks) == 0 }

// round is rows that go through the model together.
type round struct {
	// number counts the runner's rounds, from 1.
	number uint64
	// rows has the short rows first.
	rows []work
	// shape fixes its tensors.
	shape shape
	// replayable is set if graphs can serve it.
	replayable bool
	// graphs is nil if it runs eagerly.
	graphs *captured
	// states is what its forward pass leaves.
	states states
	// wait returns once its outputs are on the host. It is set when they are queued.
	wait func() error
}

// cutIntoRounds halves rows until their page tables and scores fit the buffers.
func (r *Runner) cutIntoRounds(rows []work, drafts int) ([]*round, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	s, replayable := r.shapeOf(rows, drafts)
	if r.fits(s, rows) {
		r.rounds++
		rd := &round{number: r.rounds, rows: rows, shape: s, replayable: replayable}
		if replayable {
			rd.graphs = r.graphs.known[s]
		}
		return []*round{rd}, nil
	}
	if len(rows) == 1 {
		return nil, overflowOf(&rows[0])
	}
	first, err := r.cutIntoRounds(rows[:len(rows)/2], drafts)
	if err != nil {
		return nil, err
	}
	rest, err := r.cutIntoRounds(rows[len(rows)/2:], drafts)
	return append(first, rest...), err
}

func overflowOf(w *work) error {
	return fmt.Errorf("the inputs of request %d alone overflow the worker's buffer", w.Request)
}

func (r *Runner) fits(s shape, rows []work) bool {
	words, candidates := r.forwardArrays(s).used, 0
	for i := range rows {
		w := &rows[i]
		for group := range r.model.Info.Layout.Groups() {
			first, end := r.pagesRead(w, group)
			words += alignedWords(end - first)
		}
		candidates += w.picks() * candidatesFor(w.slot.sampling.Logprobs, r.model.Info.VocabularySize)
	}
	return words <= cap(r.forwardInputs.words) && candidates <= r.outputs.maxCandidates
}

// queueForward queues the first half of a round. If that has graphs, the round before
// may still be running.
func (r *Runner) queueForward(rd *round) error {
	chains := false
	for i := range rd.rows {
		w := &rd.rows[i]
		if w.Chained && w.follows.round != r.outputs.round {
			// The device no longer has those picks, so the host does.
			w.resolve()
		}
		chains = chains || w.Chained
	}
	r.packForward(rd.shape, rd.rows)
	r.forwardInputs.upload(r.device)
	if chains {
		r.queueChaining(rd.shape)
	}
	if rd.graphs != nil {
		rd.graphs.forward()
		rd.states = rd.graphs.states
		return nil
	}
	// A padded round has more short sequences than rows.
	x := r.embed(rd.shape, rd.rows[min(rd.shape.short, len(rd.rows)):])
	if err := r.placeImages(x, rd.rows); err != nil {
		return err
	}
	rd.states = r.forward(rd.shape, x)
	return nil
}

// queueSampling queues the second half of a round, and its download. The round before
// has been collected.
func (r *Runner) queueSampling(rd *round) error {
	for i := range rd.rows {
		if err := rd.settle(i); err != nil {
			return err
		}
	}
	r.packPicks(rd.shape, rd.rows)
	if err := r.queuePicks(rd); err != nil {
		return err
	}
	r.outputs.round = rd.number
	r.outputs.shape = rd.shape
	rd.wait = sync.OnceValue(r.outputs.queueDownload(r.device, r.outputs.arrays(rd.shape)))
	if rd.replayable && r.graphs.known[rd.shape] == nil {
		return r.captureIfSeen(rd.shape)
	}
	return nil
}

// settle gives row i its tokens if it lacks them, and its sequel.
func (rd *round) settle(i int) error {
	w := &rd.rows[i]
	if w.Chained {
		w.resolve()
	}
	if w.MasksFollow && !w.late() && w.masksPosition != w.Position {
		return fmt.Errorf("request %d goes on at %d, but its masks are for %d", w.Request, w.Position, w.masksPosition)
	}
	if w.Sample && !w.late() {
		w.sequel = newSequel(w, rd, i)
	}
	w.slot.sequel = w.sequel
	return nil
}

func (r *Runner) queuePicks(rd *round) error {
	switch {
	case rd.shape.picks == 0:
	case !r.packRules(rd.shape, rd.rows):
		rows := slices.DeleteFunc(slices.Clone(rd.rows), func(w work) bool { return !w.Sample })
		if err := r.sampleInHalves(rd, rows); err != nil {
			return err
		}
		r.acceptAndDraft(rd.shape, rd.states)
	case rd.graphs != nil:
		r.samplingInputs.upload(r.device)
		rd.graphs.sampling()
	default:
		r.samplingInputs.upload(r.device)
		r.sampleAndDraft(rd.shape, rd.states)
	}
	return nil
}

// sampleInHalves queues the picks of rows whose rules do not fit the heap together.
func (r *Runner) sampleInHalves(rd *round, rows []work) error {
	if len(rows) == 1 {
		return overflowOf(&rows[0])
	}
	for half := range slices.Chunk(rows, (len(rows)+1)/2) {
		if r.packRules(rd.shape, half) {
			first, last := half[0].sequence, half[len(half)-1].sequence
			r.samplingInputs.upload(r.device)
			r.samplePicks(rd.shape, rd.states, int(first.FirstPick), int(last.FirstPick+last.Picks-first.FirstPick))
		} else if err := r.sampleInHalves(rd, half); err != nil {
			return err
		}
	}
	return nil
}
