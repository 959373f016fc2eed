package runner

import (
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// Inputs and outputs are each one run of 32-bit words, with a host copy.
const (
	wordBytes = 4
	// alignWords lets a kernel read any array 16 bytes at a time.
	alignWords     = 4
	candidateWords = 2
)

func alignedWords(words int) int { return (words + alignWords - 1) / alignWords * alignWords }

// buffer is device memory and the part of it that the host has a copy of.
type buffer struct {
	base  ops.Addr
	words []int32
}

// cursor lays arrays out one after another.
type cursor struct {
	base ops.Addr
	used int
}

func (c *cursor) next(rows, cols int) ops.Tensor {
	t := ops.Dense(c.end(), rows, cols, ops.I32)
	c.used += alignedWords(rows * cols)
	return t
}

func (c *cursor) end() ops.Addr { return c.base + ops.Addr(c.used*wordBytes) }

// host returns the host copy of an array in b.
func host[T any](b *buffer, t ops.Tensor) []T {
	return ops.SliceOf[T](ops.BytesOf(b.words)[t.Addr-b.base:][:t.Bytes()])
}

// inputs is what one half of a round reads: its arrays and then its heap.
type inputs struct {
	buffer
	heapStart int
	// overflowed is set once something has not fitted in the heap.
	overflowed bool
}

// emptyHeap leaves only the arrays, which take so many words.
func (in *inputs) emptyHeap(arrayWords int) {
	in.words = in.words[:arrayWords]
	in.heapStart = arrayWords
	in.overflowed = false
}

func (in *inputs) upload(device ops.Device) { device.Upload(in.base, ops.BytesOf(in.words)) }

// forwardArrays are the inputs of a forward pass whose size depends only on the shape.
// The heap after them has the page tables.
type forwardArrays struct {
	cursor
	// These have an entry for each token.
	tokens, positions, owners, lastWindowKeys ops.Tensor
	// These have one for each sequence.
	sequences, links ops.Tensor
}

func (r *Runner) forwardArrays(s shape) (a forwardArrays) {
	a.base = r.forwardInputs.base
	a.tokens, a.positions = a.next(s.tokens, 1), a.next(s.tokens, 1)
	a.owners, a.lastWindowKeys = a.next(s.tokens, 1), a.next(s.tokens, 1)
	a.sequences, a.links = a.next(s.sequences, ops.SequenceWords), a.next(s.sequences, 1)
	return a
}

// samplingArrays are the same for sampling and drafting. The heap after them has the
// masks, biases and edits.
type samplingArrays struct {
	cursor
	// These have an entry for each sequence.
	draftSequences, draftOwners ops.Tensor
	// These have one for each pick.
	picks, pickRows ops.Tensor
}

func (r *Runner) samplingArrays(s shape) (a samplingArrays) {
	a.base = r.samplingInputs.base
	a.draftSequences, a.draftOwners = a.next(s.sequences, ops.SequenceWords), a.next(s.sequences, 1)
	a.picks, a.pickRows = a.next(s.picks, ops.PickWords), a.next(s.picks, 1)
	return a
}

// push copies values to the heap, with zeros after them up to leastWords. It
// returns their index, and the copy unless the heap has overflowed.
func push[T any](in *inputs, values []T, leastWords int) (int32, []T) {
	data, start := ops.BytesOf(values), len(in.words)
	end := start + alignedWords(max(leastWords, (len(data)+wordBytes-1)/wordBytes))
	if end > cap(in.words) {
		in.overflowed = true
		return 0, nil
	}
	in.words = in.words[:end]
	room := ops.BytesOf(in.words[start:])
	clear(room[copy(room, data):])
	return int32(start - in.heapStart), ops.SliceOf[T](room[:len(data)])
}

// outputs is a round's arrays and then its candidates.
type outputs struct {
	buffer
	candidates, maxCandidates int
	// round is the number of the round whose outputs the device has, or 0 for none.
	round uint64
	// shape is that round's.
	shape shape
}

type outputArrays struct {
	cursor
	outcomes ops.Tensor
	// These are the results of [ops.Acceptance].
	pickedTokens, pickedRows, pickedPositions ops.Tensor
	// drafts has a row for each draft position, with an entry for each sequence.
	drafts ops.Tensor
}

func (out *outputs) arrays(s shape) (a outputArrays) {
	a.base = out.base
	a.outcomes = a.next(s.picks, ops.OutcomeWords)
	a.pickedTokens = a.next(s.sequences, 1)
	a.pickedRows = a.next(s.sequences, 1)
	a.pickedPositions = a.next(s.sequences, 1)
	a.drafts = a.next(s.drafts, alignedWords(s.sequences))
	return a
}

// draftColumns returns each row of the drafts as an I32 [sequences, 1].
func (a outputArrays) draftColumns() []ops.Tensor {
	columns := make([]ops.Tensor, a.drafts.Rows)
	for i := range columns {
		columns[i] = ops.Dense(a.drafts.RowRange(i, 1).Addr, a.pickedTokens.Rows, 1, ops.I32)
	}
	return columns
}

// candidatesFor returns how many candidates one pick needs.
func candidatesFor(scoring messages.Scoring, vocabulary int) int {
	if !scoring.Wanted {
		return 0
	}
	return min(max(scoring.Top, 0), vocabulary)
}

// reserve gives a pick room for the scores that its request wants.
func (out *outputs) reserve(pick *ops.Pick, scoring messages.Scoring, vocabulary int) {
	if scoring.Wanted {
		pick.Top, pick.FirstCandidate = int32(candidatesFor(scoring, vocabulary)), int32(out.candidates)
		out.candidates += int(pick.Top)
	}
}

// queueDownload returns a function that waits until the host has its copy.
func (out *outputs) queueDownload(device ops.Device, a outputArrays) (wait func() error) {
	out.words = append(out.words[:0], make([]int32, a.used+out.candidates*candidateWords)...)
	return device.QueueDownload(ops.BytesOf(out.words), out.base)
}

// downloaded returns the host's copy of the outcomes and the candidates.
func (out *outputs) downloaded(a outputArrays) ([]ops.Outcome, []messages.Candidate) {
	return host[ops.Outcome](&out.buffer, a.outcomes), ops.SliceOf[messages.Candidate](ops.BytesOf(out.words[a.used:]))
}
