package ops

import (
	"cmp"

	"troupe/messages"
)

// Heads is a layer's projections, [rows, heads*HeadDim] each, and what is done
// to every head before attention: first the norm, then the rotation.
type Heads struct {
	// K and V are left out in a layer that reads another's KV. For WriteKV, V may
	// be the same tensor as K; each is then made from the raw values.
	Q, K, V Tensor
	HeadDim int
	// QGain and KGain are [1, HeadDim]. Without its gain, Q or K has no norm.
	QGain, KGain Tensor
	// NormV gives V a norm with no gain.
	NormV bool
	Eps   float32
	// Frequencies is [1, n] with n ≤ HeadDim/2. For i < n, elements u = i and
	// w = i+HeadDim/2 become (u·cos − w·sin, w·cos + u·sin), with the angle
	// float32(position) * Frequencies[i]. The other elements stay.
	Frequencies Tensor
}

// KV locates one layer's keys and values in the pool.
//
// The layer's slab for a block lies within one page. The order inside it is the
// back end's: CUDA has K as [Heads][BlockTokens][HeadDim], then V the same. For
// block b of a sequence s, it starts at
//
//	page := Heap[s.Tables[Group] + b*PagesPerBlock + Page]
//	Pool + page*PageBytes + Offset
type KV struct {
	Pool                Addr
	PageBytes, Offset   int64
	Group               messages.Group
	PagesPerBlock, Page int
	Heads, HeadDim      int
	// DType is the compute format or FP8.
	DType DType
	// Keys and values are stored over these, and multiplied by them when they are
	// read. Only FP8 has them, and zero stands for 1: see [KV.Scales].
	KeyScale, ValueScale float32
	// WindowTokens is zero in a full layer.
	WindowTokens int
}

// Scales returns the scales of the keys and of the values.
func (kv KV) Scales() (key, value float32) { return cmp.Or(kv.KeyScale, 1), cmp.Or(kv.ValueScale, 1) }

// SlabBytes returns the size of the layer's K and V for one block.
func (kv KV) SlabBytes() int64 {
	return int64(2 * kv.Heads * messages.BlockTokens * kv.HeadDim * kv.DType.Bytes())
}

// Sequence is one request's part of a Batch, as it lies in device memory.
type Sequence struct {
	// The sequence's query rows are [FirstRow, FirstRow+Rows), at consecutive
	// positions. Rows is zero in padding.
	FirstRow, Rows int32
	// Keys bounds what any of the rows sees: keys below it.
	Keys int32
	// Tables has, for each group, the index in the heap of block 0's pages. A
	// window table starts at the first block that some row sees, so its index
	// may be negative and earlier entries must not be read.
	Tables [messages.MaxGroups]int32
	// The sequence's picks are [FirstPick, FirstPick+Picks).
	FirstPick, Picks int32
	_                int32
}

// SequenceWords is the size of a Sequence in 32-bit words.
const SequenceWords = 8

// MaxShortRows is the most rows in a short sequence: a token and eight drafts.
const MaxShortRows = 9

// Batch says which keys each row of a pass sees. Row r sees key j if
//
//	j ≤ LastKeys[kv.Group][r] and, in a window layer, j > Positions[r] - kv.WindowTokens
//
// A row whose position is negative sees none, and its output may be anything.
// Such rows are padding that no sequence covers, or the drafter's rows for
// sequences that did not sample.
type Batch struct {
	// Sequences is I32 [sequences, SequenceWords].
	Sequences Tensor
	// The first Short sequences, padding included, have at most ShortRows rows
	// each. ShortRows is at most MaxShortRows.
	Short, ShortRows int
	// Long is a host copy of the other sequences, which are prompt chunks.
	Long []Sequence

	// Positions, Owners and LastKeys are dense I32 [rows, 1]. Owners has the
	// index of each row's sequence. A last key is the row's position, except
	// inside an image, where it may lie ahead; it never falls within a sequence.
	Positions, Owners Tensor
	LastKeys          [messages.MaxGroups]Tensor
	// Heap is the base of the step's 32-bit words: page tables, masks and edits.
	Heap Addr

	// Deterministic asks that a row's result not depend on the other rows, even
	// where that costs time.
	Deterministic bool
}
