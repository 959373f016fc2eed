package runner

import (
	"math"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// plainPick is greedy, with nothing else asked. It also fills padding.
var plainPick = ops.Pick{TopP: 1, Mask: ops.None, Allowed: ops.None, Top: ops.None, Target: ops.None, Draft: ops.None}

// packPicks writes the host copy of the arrays for sampling, but for the picks' rules.
func (r *Runner) packPicks(s shape, rows []work) {
	in, a := &r.samplingInputs, r.samplingArrays(s)
	in.emptyHeap(a.used)
	clear(in.words)
	r.outputs.candidates = 0
	picks := host[ops.Pick](&in.buffer, a.picks)
	for i := range picks {
		picks[i] = plainPick
	}
	draftSequences, draftOwners := host[ops.Sequence](&in.buffer, a.draftSequences), host[int32](&in.buffer, a.draftOwners)
	for i := range rows {
		w := &rows[i]
		r.describePicks(w.ownPicks(picks), w)
		draftSequences[i] = w.sequence
		draftSequences[i].FirstRow = int32(i)
		draftSequences[i].Rows = min(1, w.sequence.Picks)
		draftOwners[i] = int32(i)
	}
	pickRows := host[int32](&in.buffer, a.pickRows)
	for i := range picks {
		pickRows[i] = picks[i].Row
	}
}

// ownPicks returns the row's part of its round's picks.
func (w *work) ownPicks(picks []ops.Pick) []ops.Pick {
	return picks[w.sequence.FirstPick:][:w.sequence.Picks]
}

// acceptableDrafts counts the drafts after which the row may pick. That takes a mask,
// if it has any.
func (w *work) acceptableDrafts() int {
	if w.MasksFollow {
		return min(w.Drafts, len(w.Masks)-1)
	}
	return w.Drafts
}

// describePicks describes the pick after the row's last real token, and after each
// draft as if it had been accepted.
func (r *Runner) describePicks(picks []ops.Pick, w *work) {
	sampling, common := w.slot.sampling, plainPick
	common.Temperature, common.TopP, common.MinP = sampling.Temperature, sampling.TopP, sampling.MinP
	if sampling.TopK > 0 && sampling.TopK < r.model.Info.VocabularySize {
		common.TopK = int32(sampling.TopK)
	}
	for i := range picks {
		pick, offset := common, len(w.Tokens)-len(picks)+i
		next := w.Position + offset + 1
		pick.Row, pick.Position = w.sequence.FirstRow+int32(offset), int32(next-1)
		pick.Key = ops.NoiseKey(sampling.Seed, sampling.Choice, next)
		if i < w.acceptableDrafts() {
			pick.Draft = r.draftToMatch(w.Tokens[offset+1], pick.Key)
		}
		r.outputs.reserve(&pick, sampling.Logprobs, r.model.Info.VocabularySize)
		picks[i] = pick
	}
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

// packRules fills the heap with the masks, biases and edits of some rows' picks, in
// place of what it had, and reports whether they fit.
func (r *Runner) packRules(s shape, rows []work) bool {
	in, a := &r.samplingInputs, r.samplingArrays(s)
	in.emptyHeap(a.used)
	heap := ruleHeap{inputs: in, maskWords: maskWords(r.model.Info.VocabularySize), masks: map[*byte]int32{}, biases: map[*options]int32{}}
	all := host[ops.Pick](&in.buffer, a.picks)
	for row := range rows {
		w := &rows[row]
		picks := w.ownPicks(all)
		for i := range picks {
			pick := &picks[i]
			pick.Allowed = heap.addMask(w.slot.options.allowed)
			pick.FirstBias, pick.Biases = heap.addBiases(w.slot.options)
			if i < len(w.Masks) {
				pick.Mask = heap.addMask(w.Masks[i])
			}
			pick.FirstEdit, pick.Edits = heap.addEdits(w.slot.editsAfter(int(pick.Position) + 1))
		}
	}
	return !in.overflowed
}

func maskWords(vocabulary int) int { return (vocabulary + 31) / 32 }

// ruleHeap fills the heap for sampling. What several picks share goes in once.
type ruleHeap struct {
	// inputs has the heap.
	inputs *inputs
	// maskWords is the size of a mask.
	maskWords int
	// masks has the index of each mask so far, by its first byte's address.
	masks map[*byte]int32
	// biases has the index of each reply's biases so far.
	biases map[*options]int32
}

func (h ruleHeap) addMask(mask messages.Mask) int32 {
	if len(mask) == 0 {
		return ops.None
	}
	index, found := h.masks[&mask[0]]
	if !found {
		index, _ = push(h.inputs, mask, h.maskWords)
		h.masks[&mask[0]] = index
	}
	return index
}

func (h ruleHeap) addBiases(o *options) (first, count int32) {
	if len(o.biases) == 0 {
		return 0, 0
	}
	first, found := h.biases[o]
	if !found {
		first, _ = push(h.inputs, o.biases, 0)
		h.biases[o] = first
	}
	return first, int32(len(o.biases))
}

func (h ruleHeap) addEdits(edits []ops.Edit, banned []int) (first, count int32) {
	first, packed := push(h.inputs, edits, 0)
	if h.inputs.overflowed {
		return 0, 0
	}
	for _, i := range banned {
		packed[i].Bias = float32(math.Inf(-1))
	}
	return first, int32(len(edits))
}
