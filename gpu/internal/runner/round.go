package runner

import (
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// embed begins a round: it empties the arena, describes the batch, and returns
// the tokens' rows.
func (r *Runner) embed(s shape, long []work) ops.Tensor {
	a := r.inputs.arrays(s)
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

// round queues the model, the picks and the next drafts. It returns every token's
// hidden state.
func (r *Runner) round(s shape, x ops.Tensor) ops.Tensor {
	p, in, out := &r.pass, r.inputs.arrays(s), r.outputs.arrays(s)
	hidden := r.model.Decoder.Forward(p, x, in.tokens)
	if s.picks == 0 {
		return hidden
	}
	// The residual stream is spent, so its memory can hold the rows that sample.
	picked := x.RowRange(0, s.picks)
	p.Gather(picked, hidden, in.pickRows)
	r.sample(picked, in.picks, out)
	if s.drafts > 0 {
		r.draft(hidden, in, out)
	}
	return hidden
}

// sample queues one pick for each row of hidden.
func (r *Runner) sample(hidden, picks ops.Tensor, out outputArrays) {
	r.model.Output.EachLogits(&r.pass, hidden, func(first int, logits ops.Tensor) {
		r.pass.Sample(ops.Sampling{
			Logits: logits, Softcap: r.model.Softcap, Heap: r.pass.Batch.Heap, Candidates: out.end(),
			Picks: picks.RowRange(first, logits.Rows), Outcomes: out.outcomes.RowRange(first, logits.Rows),
		})
	})
}

// draft queues the drafter from each sequence's last accepted position, which
// only the device knows so far.
func (r *Runner) draft(hidden ops.Tensor, in inputArrays, out outputArrays) {
	p, count := &r.pass, in.sequences.Rows
	defer p.Release(p.Mark())
	last := ops.Acceptance{
		Sequences: in.sequences, Picks: in.picks, Outcomes: out.outcomes,
		Tokens: p.New(count, 1, ops.I32), Rows: p.New(count, 1, ops.I32), Positions: p.New(count, 1, ops.I32),
	}
	p.Accept(last)
	p.Batch = &ops.Batch{
		Sequences: in.draftSequences, Short: count, ShortRows: 1, Positions: last.Positions, Owners: in.draftOwners,
		LastKeys: [messages.MaxGroups]ops.Tensor{last.Positions, last.Positions}, Heap: in.end(),
		Deterministic: r.setup.Deterministic,
	}
	r.model.Drafter.Draft(p, out.drafts, last.Tokens, hidden, last.Rows)
}
