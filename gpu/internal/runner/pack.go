package runner

import (
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// packForward writes the host copy of a forward pass's inputs. Those of a row that is
// still chained cover its whole range, and the device makes them exact.
func (r *Runner) packForward(s shape, rows []work) {
	in, a := &r.forwardInputs, r.forwardArrays(s)
	in.emptyHeap(a.used)
	clear(in.words)
	sequences, links := host[ops.Sequence](&in.buffer, a.sequences), host[int32](&in.buffer, a.links)
	for i := range links {
		links[i] = ops.None
	}
	var token, pick int32
	for i := range rows {
		w := &rows[i]
		w.sequence = ops.Sequence{
			FirstRow: token, Rows: int32(w.Count()), Keys: int32(w.End()),
			Tables: r.packTables(w), FirstPick: pick, Picks: int32(w.picks()),
		}
		sequences[i] = w.sequence
		if w.Chained {
			links[i] = int32(w.follows.sequence)
		}
		r.packTokens(&a, w, i)
		token += w.sequence.Rows
		pick += w.sequence.Picks
	}
	positions, lastKeys := host[int32](&in.buffer, a.positions), host[int32](&in.buffer, a.lastWindowKeys)
	for i := int(token); i < s.tokens; i++ {
		positions[i], lastKeys[i] = -1, -1
	}
}

// pagesRead returns the part of a group's page table that the row may read.
func (r *Runner) pagesRead(w *work, group int) (first, end int) {
	layout := &r.model.Info.Layout
	perBlock := layout.PagesPerBlock[group]
	return layout.FirstBlock(messages.Group(group), w.Position) * perBlock, messages.Blocks(w.End()) * perBlock
}

func (r *Runner) packTables(w *work) (tables [messages.MaxGroups]int32) {
	for group := range r.model.Info.Layout.Groups() {
		first, end := r.pagesRead(w, group)
		index, _ := push(&r.forwardInputs, w.slot.tables[group][first:end], 0)
		tables[group] = index - int32(first)
	}
	return tables
}

func (r *Runner) packTokens(a *forwardArrays, w *work, owner int) {
	mine := func(array ops.Tensor) []int32 {
		return host[int32](&r.forwardInputs.buffer, array.RowRange(int(w.sequence.FirstRow), w.Count()))
	}
	tokens, positions, owners, lastKeys := mine(a.tokens), mine(a.positions), mine(a.owners), mine(a.lastWindowKeys)
	copy(tokens, w.Tokens)
	for i := range tokens {
		position := int32(w.Position + i)
		positions[i], owners[i], lastKeys[i] = position, int32(owner), position
	}
	for _, image := range w.Images {
		for i := image.Start - w.Position; i < image.End()-w.Position; i++ {
			tokens[i] = r.model.Tower.PadToken
			if r.model.Tower.SeesAhead[messages.Window] {
				lastKeys[i] = int32(image.End() - 1)
			}
		}
	}
}
