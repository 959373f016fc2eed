package runner

import (
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// embed begins a round: it empties the arena, describes the batch, and returns
// the tokens' rows.
func (r *Runner) embed(s shape, long []work) ops.Tensor {
	a := r.forwardArrays(s)
	batch := &ops.Batch{
		Sequences: a.sequences, Short: s.short, ShortRows: s.shortRows, Positions: a.positions, Owners: a.owners,
		LastKeys: [messages.MaxGroups]ops.Tensor{messages.Full: a.positions, messages.Window: a.lastWindowKeys}, Heap: a.end(),
		Deterministic: r.setup.Deterministic,
	}
	if tower := r.model.Tower; tower != nil && tower.SeesAhead[messages.Full] {
		batch.LastKeys[messages.Full] = a.lastWindowKeys
	}
	for _, w := range long {
		batch.Long = append(batch.Long, w.sequence)
	}
	r.pass.Release(0)
	r.pass.Batch = batch
	return r.model.Input.Embed(&r.pass, a.tokens)
}

// states is what a forward pass leaves in the arena.
type states struct {
	// hidden has every token's last hidden state.
	hidden ops.Tensor
	// picked is room for those that sample.
	picked ops.Tensor
	// mark is the arena's level above them.
	mark int64
}

// forward queues the model's layers.
func (r *Runner) forward(s shape, x ops.Tensor) states {
	hidden := r.model.Decoder.Forward(&r.pass, x, r.forwardArrays(s).tokens)
	// The residual stream is spent, so its memory can hold the rows that sample.
	return states{hidden: hidden, picked: x.RowRange(0, s.picks), mark: r.pass.Mark()}
}

// sampleAndDraft queues all that follows the forward pass.
func (r *Runner) sampleAndDraft(s shape, from states) {
	r.samplePicks(s, from, 0, s.picks)
	r.acceptAndDraft(s, from)
}

// samplePicks queues a run of a round's picks.
func (r *Runner) samplePicks(s shape, from states, first, count int) {
	in, out := r.samplingArrays(s), r.outputs.arrays(s)
	// A graph that replays the forward pass leaves the arena as it was.
	r.pass.Release(from.mark)
	picked := from.picked.RowRange(first, count)
	r.pass.Gather(picked, from.hidden, in.pickRows.RowRange(first, count))
	r.sample(picked, in, out, first)
}

// sample queues a pick for each row of hidden, from firstPick on.
func (r *Runner) sample(hidden ops.Tensor, in samplingArrays, out outputArrays, firstPick int) {
	r.model.Output.EachLogits(&r.pass, hidden, func(first int, logits ops.Tensor) {
		first += firstPick
		r.pass.Sample(ops.Sampling{
			Logits: logits, Softcap: r.model.Softcap, Heap: in.end(), Candidates: out.end(),
			Picks: in.picks.RowRange(first, logits.Rows), Outcomes: out.outcomes.RowRange(first, logits.Rows),
		})
	})
}

// acceptAndDraft finds each sequence's last accepted position, which only the device
// knows so far, and queues the drafter from there.
func (r *Runner) acceptAndDraft(s shape, from states) {
	p, forward, in, out := &r.pass, r.forwardArrays(s), r.samplingArrays(s), r.outputs.arrays(s)
	p.Accept(ops.Acceptance{
		Sequences: forward.sequences, Picks: in.picks, Outcomes: out.outcomes,
		Tokens: out.pickedTokens, Rows: out.pickedRows, Positions: out.pickedPositions,
	})
	if s.drafts == 0 {
		return
	}
	p.Batch = &ops.Batch{
		Sequences: in.draftSequences, Short: s.sequences, ShortRows: 1, Positions: out.pickedPositions, Owners: in.draftOwners,
		LastKeys: [messages.MaxGroups]ops.Tensor{out.pickedPositions, out.pickedPositions}, Heap: forward.end(),
		Deterministic: r.setup.Deterministic,
	}
	r.model.Drafter.Draft(p, out.draftColumns(), out.pickedTokens, from.hidden, out.pickedRows)
}
