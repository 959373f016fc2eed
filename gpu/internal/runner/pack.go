package runner

import (
	"math"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// plainPick is greedy, with nothing else asked. It also fills padding.
var plainPick = ops.Pick{TopP: 1, Mask: ops.None, Allowed: ops.None, Top: ops.None, Target: ops.None, Draft: ops.None}

// pack writes the host copy of a round's inputs, and reports whether they and
// the scores that they ask for fit.
func (r *Runner) pack(s shape, rows []work) bool {
	in, a := &r.inputs, r.inputs.arrays(s)
	in.words, in.heapStart, in.overflowed, r.outputs.candidates = in.words[:a.used], a.used, false, 0
	clear(in.words)
	packed := map[*options]packedOptions{}
	sequences, picks := host[ops.Sequence](&in.buffer, a.sequences), host[ops.Pick](&in.buffer, a.picks)
	draftSequences, draftOwners := host[ops.Sequence](&in.buffer, a.draftSequences), host[int32](&in.buffer, a.draftOwners)
	var token, pick int32
	for i := range rows {
		w := &rows[i]
		w.sequence = ops.Sequence{
			FirstRow: token, Rows: int32(len(w.Tokens)), Keys: int32(w.Position + len(w.Tokens)),
			Tables: r.packTables(w), FirstPick: pick, Picks: int32(w.picks()),
		}
		r.packTokens(&a, w, i)
		r.packPicks(picks[pick:][:w.picks()], w, packed)
		sequences[i], draftSequences[i], draftOwners[i] = w.sequence, w.sequence, int32(i)
		draftSequences[i].FirstRow, draftSequences[i].Rows = int32(i), min(1, w.sequence.Picks)
		token, pick = token+w.sequence.Rows, pick+w.sequence.Picks
	}
	positions, lastKeys := host[int32](&in.buffer, a.positions), host[int32](&in.buffer, a.lastWindowKeys)
	for i := int(token); i < s.tokens; i++ {
		positions[i], lastKeys[i] = -1, -1
	}
	for i := int(pick); i < s.picks; i++ {
		picks[i] = plainPick
	}
	pickRows := host[int32](&in.buffer, a.pickRows)
	for i := range picks {
		pickRows[i] = picks[i].Row
	}
	return !in.overflowed && r.outputs.candidates <= r.outputs.maxCandidates
}

// packTables copies the part of each page table that the row reads.
func (r *Runner) packTables(w *work) (tables [messages.MaxGroups]int32) {
	layout := r.model.Info.Layout
	for group := range layout.Groups() {
		first := layout.FirstBlock(messages.Group(group), w.Position) * layout.PagesPerBlock[group]
		end := messages.Blocks(w.Position+len(w.Tokens)) * layout.PagesPerBlock[group]
		index, _ := push(&r.inputs, w.slot.tables[group][first:end], 0)
		tables[group] = index - int32(first)
	}
	return tables
}

func (r *Runner) packTokens(a *inputArrays, w *work, owner int) {
	mine := func(array ops.Tensor) []int32 {
		return host[int32](&r.inputs.buffer, array.RowRange(int(w.sequence.FirstRow), len(w.Tokens)))
	}
	tokens, positions, owners, lastKeys := mine(a.tokens), mine(a.positions), mine(a.owners), mine(a.lastWindowKeys)
	for i, token := range w.Tokens {
		position := int32(w.Position + i)
		tokens[i], positions[i], owners[i], lastKeys[i] = token, position, int32(owner), position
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

// packPicks describes the pick after the row's last real token, and after each
// draft as if it had been accepted.
func (r *Runner) packPicks(picks []ops.Pick, w *work, packed map[*options]packedOptions) {
	if len(picks) == 0 {
		return
	}
	sampling, common := w.slot.sampling, plainPick
	common.Temperature, common.TopP, common.MinP = sampling.Temperature, sampling.TopP, sampling.MinP
	if sampling.TopK > 0 && sampling.TopK < r.model.Info.VocabularySize {
		common.TopK = int32(sampling.TopK)
	}
	at := r.packOptions(w.slot.options, packed)
	common.Allowed = at.allowed
	common.FirstBias = at.firstBias
	common.Biases = int32(len(w.slot.options.biases))
	for i := range picks {
		pick, offset := common, len(w.Tokens)-len(picks)+i
		next := w.Position + offset + 1
		pick.Row, pick.Position = w.sequence.FirstRow+int32(offset), int32(next-1)
		pick.Key = ops.NoiseKey(sampling.Seed, sampling.Choice, next)
		if i < w.Drafts {
			pick.Draft = r.draftToMatch(w.Tokens[offset+1], pick.Key)
		}
		if len(w.Masks) > 0 {
			pick.Mask = r.packMask(w.Masks[i])
		}
		pick.FirstEdit, pick.Edits = r.packEdits(w.slot.editsAfter(next))
		r.outputs.reserve(&pick, sampling.Logprobs, r.model.Info.VocabularySize)
		picks[i] = pick
	}
}

// packedOptions has the heap indexes of a reply's lists.
type packedOptions struct{ allowed, firstBias int32 }

// packOptions copies a reply's lists to the heap, unless packed says that another
// of its choices has done so in this round.
func (r *Runner) packOptions(o *options, packed map[*options]packedOptions) packedOptions {
	if len(o.allowed) == 0 && len(o.biases) == 0 {
		return packedOptions{allowed: ops.None}
	}
	at, found := packed[o]
	if !found {
		at.allowed = r.packMask(o.allowed)
		at.firstBias, _ = push(&r.inputs, o.biases, 0)
		packed[o] = at
	}
	return at
}

// draftToMatch returns the draft, unless a benchmark forces the outcome.
func (r *Runner) draftToMatch(draft int32, key uint64) int32 {
	switch {
	case r.setup.ForcedAcceptance == 0:
		return draft
	case float64(ops.Uniform(key, math.MaxUint32)) < r.setup.ForcedAcceptance:
		return ops.AnyToken
	}
	return ops.None
}

func maskWords(vocabulary int) int { return (vocabulary + 31) / 32 }

func (r *Runner) packMask(mask messages.Mask) int32 {
	if len(mask) == 0 {
		return ops.None
	}
	index, _ := push(&r.inputs, mask, maskWords(r.model.Info.VocabularySize))
	return index
}

func (r *Runner) packEdits(edits []ops.Edit, banned []int) (first, count int32) {
	first, packed := push(&r.inputs, edits, 0)
	if r.inputs.overflowed {
		return 0, 0
	}
	for _, i := range banned {
		packed[i].Bias = float32(math.Inf(-1))
	}
	return first, int32(len(edits))
}
