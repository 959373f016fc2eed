package selfcheck

import (
	"fmt"
	"math"
	"slices"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// layer is the shape of one layer's attention.
type layer struct {
	name                            string
	heads, kvHeads, headDim, window int
	rotated                         int
	keyIsValue, plain               bool
	// fullSeesAhead lets an image's rows see each other in a full layer.
	fullSeesAhead bool
	// keyScale and valueScale are those of an fp8 cache, or zero.
	keyScale, valueScale float32
}

var (
	window31B = layer{name: "31B window", heads: 32, kvHeads: 16, headDim: 256, window: 1024, rotated: 128}
	full31B   = layer{name: "31B full", heads: 32, kvHeads: 4, headDim: 512, rotated: 64, keyIsValue: true}
	// One key too many or too few shows in a window this short.
	shortWindow = layer{name: "short window", heads: 4, kvHeads: 2, headDim: 256, window: 20, rotated: 128, keyScale: 0.05, valueScale: 0.07}
	miniFull    = layer{name: "mini full", heads: 4, kvHeads: 2, headDim: 512, rotated: 64, keyIsValue: true}
	full12B     = layer{name: "12B full", heads: 16, kvHeads: 1, headDim: 512, rotated: 64, keyIsValue: true, fullSeesAhead: true, keyScale: 0.03, valueScale: 0.02}
	qwen3       = layer{name: "Qwen3", heads: 16, kvHeads: 8, headDim: 128, rotated: 64}
	llama       = layer{name: "Llama", heads: 9, kvHeads: 3, headDim: 64, rotated: 32, plain: true}

	// One of eight ranks has few enough heads for long contexts to be quick, and
	// splits their keys the most finely.
	rankWindow = layer{name: "window", heads: 4, kvHeads: 2, headDim: 256, window: 1024, rotated: 128}
	rankFull   = layer{name: "full", heads: 4, kvHeads: 1, headDim: 512, rotated: 64, keyIsValue: true}
)

func attentionCases() []Case {
	cases := []Case{{"WriteKV/far positions", farPositions}}
	add := func(name string, l layer, s script) {
		name = "WriteKV and Attend/" + name
		cases = append(cases, Case{name, l.converse(s, false)}, Case{name + " fp8", l.converse(s, true)})
	}
	for _, l := range []layer{window31B, full31B, shortWindow, miniFull, full12B, qwen3, llama} {
		add(l.name, l, edges)
	}
	for _, l := range []layer{rankWindow, rankFull} {
		add("crowded "+l.name, l, crowd())
	}
	return append(cases, sameAttentionCases()...)
}

func (b *bench) frequencies(theta float64, headDim, count int) ops.Tensor {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(math.Pow(theta, -2*float64(i)/float64(headDim)))
	}
	return b.floats(values, count)
}

// chunk is the rows that one conversation adds in a step. Those before imageEnd
// see each other, in a window layer.
type chunk struct{ conversation, position, rows, imageEnd int }

// script is some steps. Short chunks come first in a step.
type script struct {
	// history is written to the pool first, and attends to nothing.
	history []chunk
	steps   [][]chunk
}

// In edges three conversations have their prompts, decode and verify drafts,
// across the edges of blocks and of the window.
var edges = script{steps: [][]chunk{
	{{0, 0, 3, 0}, {1, 0, 1020, 0}, {2, 0, 15, 0}},
	{{0, 3, 1, 0}, {2, 15, 1, 0}, {1, 1020, 1, 0}},
	{{2, 16, 5, 0}, {1, 1021, 9, 0}, {0, 4, 90, 70}},
	{{1, 1030, 130, 0}},
	{{1, 1160, 5, 0}, {0, 94, 5, 0}},
}}

// crowd has one long conversation among many short ones and some padding, and
// then alone.
func crowd() script {
	const others, long = 40, 4099
	s := script{history: []chunk{{rows: long}}}
	var decode, verify []chunk
	for i := 1; i <= others; i++ {
		s.history = append(s.history, chunk{conversation: i, rows: 7 * i})
		decode = append(decode, chunk{conversation: i, position: 7 * i, rows: 1})
		verify = append(verify, chunk{conversation: i, position: 7*i + 1, rows: i % (ops.MaxShortRows + 1)})
	}
	s.steps = [][]chunk{
		append(decode, chunk{position: long, rows: 1}, chunk{}),
		append(verify, chunk{position: long + 1, rows: 9}),
		{{position: long + 10, rows: 1}},
		{{position: long + 11, rows: 50}, {conversation: 1, position: 9, rows: 10}},
	}
	return s
}

const (
	// Each block has two pages, and the layer is in the second.
	pagesPerBlock = 2
	paddingRows   = 2
	// wildPage is in the table wherever no row may look. Reading it would fault.
	wildPage = math.MaxInt32
)

// pages gives the script's blocks, by conversation and number, a page each at random.
func (s script) pages(b *bench) map[[2]int]int32 {
	var blocks [][2]int
	for _, c := range slices.Concat(s.history, slices.Concat(s.steps...)) {
		for block := messages.Blocks(c.position); block < messages.Blocks(c.position+c.rows); block++ {
			blocks = append(blocks, [2]int{c.conversation, block})
		}
	}
	pages := map[[2]int]int32{}
	for i, page := range b.random.Perm(len(blocks)) {
		pages[blocks[i]] = int32(page)
	}
	return pages
}

// pool returns a layer's place in so many new pages, which hold NaN.
func (l layer) pool(b *bench, pages int, fp8 bool) ops.KV {
	kv := ops.KV{PagesPerBlock: pagesPerBlock, Page: 1, Offset: 1024, Heads: l.kvHeads, HeadDim: l.headDim, DType: b.compute, WindowTokens: l.window}
	if fp8 {
		kv.DType = ops.FP8
		kv.KeyScale = l.keyScale
		kv.ValueScale = l.valueScale
	}
	if l.window > 0 {
		kv.Group = messages.Window
	}
	kv.PageBytes = kv.Offset + kv.SlabBytes()
	kv.Pool = b.poisoned(pages, int(kv.PageBytes), ops.FP8).Addr
	return kv
}

func (l layer) converse(s script, fp8 bool) func(*bench) {
	return func(b *bench) {
		pages, h := s.pages(b), l.headsOn(b)
		kv := l.pool(b, len(pages), fp8)
		if len(s.history) > 0 {
			l.write(b, h, b.batch(s.history, l.window, pages), kv)
		}
		for i, step := range s.steps {
			mark := b.scratch.Mark()
			l.step(b, fmt.Sprint("step ", i), h, b.batch(step, l.window, pages), kv)
			b.scratch.Release(mark)
		}
	}
}

func (l layer) headsOn(b *bench) ops.Heads {
	h := ops.Heads{HeadDim: l.headDim, Eps: eps, Frequencies: b.frequencies(1e4, l.headDim, l.rotated)}
	if !l.plain {
		h.QGain, h.KGain, h.NormV = b.gain(l.headDim, 1.2), b.gain(l.headDim, 1.2), true
	}
	return h
}

// write adds random rows to the pool, and returns their queries.
func (l layer) write(b *bench, h ops.Heads, batch *ops.Batch, kv ops.KV) ops.Tensor {
	queries, keys := l.heads*l.headDim, l.kvHeads*l.headDim
	qkv := b.activations(batch.Positions.Rows, queries+2*keys)
	h.Q, h.K, h.V = qkv.ColRange(0, queries), qkv.ColRange(queries, keys), qkv.ColRange(queries+keys, keys)
	if l.keyIsValue {
		h.V = h.K
	}
	b.WriteKV(h, batch, kv)
	return h.Q
}

func (l layer) step(b *bench, name string, h ops.Heads, batch *ops.Batch, kv ops.KV) {
	rows := batch.Positions.Rows
	if l.fullSeesAhead {
		batch.LastKeys[messages.Full] = batch.LastKeys[messages.Window]
	}
	q := l.write(b, h, batch, kv)
	b.expect("the queries of "+name, q.RowRange(0, rows-paddingRows), roundedOnce)
	attend := func(name string) {
		dst := b.poisoned(rows, l.heads*l.headDim, b.compute)
		b.Attend(dst, q, batch, kv, float32(1/math.Sqrt(float64(l.headDim))))
		b.expect(name, dst.RowRange(0, rows-paddingRows), roundedInSteps)
	}
	attend("the attention of " + name)
	// A window layer has only one way to add.
	if l.window == 0 {
		batch.Deterministic = true
		attend("the deterministic attention of " + name)
	}
}

// appendTable adds the blocks that a chunk sees to the heap, between wild pages,
// and returns the index that block 0 would have.
func (c chunk) appendTable(heap []int32, window int, pages map[[2]int]int32) (_ []int32, table int32) {
	first := 0
	if window > 0 {
		first = messages.Layout{WindowTokens: window}.FirstBlock(messages.Window, c.position)
	}
	heap = append(heap, wildPage, wildPage)
	table = int32(len(heap) - first*pagesPerBlock)
	for block := first; block < messages.Blocks(c.position+c.rows); block++ {
		heap = append(heap, wildPage, pages[[2]int{c.conversation, block}])
	}
	return append(heap, wildPage, wildPage), table
}

func (b *bench) batch(chunks []chunk, window int, pages map[[2]int]int32) *ops.Batch {
	batch := &ops.Batch{}
	var sequences []ops.Sequence
	var positions, owners, lastKeys, heap []int32
	for owner, c := range chunks {
		var table int32
		heap, table = c.appendTable(heap, window, pages)
		s := ops.Sequence{FirstRow: int32(len(positions)), Rows: int32(c.rows), Keys: int32(c.position + c.rows), Tables: [2]int32{table, table}}
		sequences = append(sequences, s)
		if c.rows <= ops.MaxShortRows {
			batch.Short, batch.ShortRows = batch.Short+1, max(batch.ShortRows, c.rows)
		} else {
			batch.Long = append(batch.Long, s)
		}
		for position := c.position; position < c.position+c.rows; position++ {
			positions, owners = append(positions, int32(position)), append(owners, int32(owner))
			lastKeys = append(lastKeys, int32(max(position, c.imageEnd-1)))
		}
	}
	for range paddingRows {
		positions, owners, lastKeys = append(positions, -1), append(owners, 0), append(lastKeys, -1)
	}
	batch.Sequences = b.holding(ops.BytesOf(sequences), ops.SequenceWords, ops.I32)
	batch.Positions, batch.Owners, batch.Heap = b.list(positions...), b.list(owners...), b.list(heap...).Addr
	batch.LastKeys = [messages.MaxGroups]ops.Tensor{messages.Full: batch.Positions, messages.Window: b.list(lastKeys...)}
	return batch
}

// farPositions turns queries alone, as a drafter does, by the largest angles.
func farPositions(b *bench) {
	l, batch := window31B, b.batch([]chunk{{position: 262139, rows: 5}}, 1, nil)
	h := l.headsOn(b)
	h.Q, h.KGain = b.activations(batch.Positions.Rows, l.heads*l.headDim), ops.Tensor{}
	b.WriteKV(h, batch, ops.KV{Heads: l.kvHeads, HeadDim: l.headDim, DType: b.compute})
	b.expect("the queries", h.Q.RowRange(0, 5), roundedOnce)
}
