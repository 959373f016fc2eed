//go:build cuda

package kernelbench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"troupe/gpu/internal/cuda/attention"
	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

var deterministic = flag.Bool("deterministic", false, "time attention as it runs under --deterministic")

// layerKind is the layers of one model that have the same attention.
type layerKind struct {
	model string
	// count is how many such layers the model has.
	count, queryHeads int
	ops.KV
}

var layerKinds = []layerKind{
	{"31B", 50, 32, ops.KV{Group: messages.Window, Heads: 16, HeadDim: 256, WindowTokens: 1024}},
	{"31B", 10, 32, ops.KV{Group: messages.Full, Heads: 4, HeadDim: 512}},
	{"26B-A4B", 25, 16, ops.KV{Group: messages.Window, Heads: 8, HeadDim: 256, WindowTokens: 1024}},
	{"26B-A4B", 5, 16, ops.KV{Group: messages.Full, Heads: 2, HeadDim: 512}},
	{"Llama-1B", 16, 32, ops.KV{Group: messages.Full, Heads: 8, HeadDim: 64}},
}

// load is some sequences that each have rows rows at the end of keys keys.
type load struct{ sequences, rows, keys int }

// scene is a load on the device, in scattered pages that hold several layers.
type scene struct {
	rig
	kv      ops.KV
	batch   ops.Batch
	q, out  ops.Tensor
	scratch driver.Ptr
}

func newScene(r rig, kind layerKind, l load, layers int) *scene {
	kv := kind.KV
	blocks := messages.Blocks(l.keys)
	kv.PagesPerBlock, kv.PageBytes = 1, int64(layers)*kv.SlabBytes()
	kv.Pool = r.random(l.sequences*blocks, int(kv.PageBytes)/kv.DType.Bytes(), kv.DType).Addr
	var sequences []ops.Sequence
	var positions, heap []int32
	for i := range l.sequences {
		table := int32(i * blocks)
		sequences = append(sequences, ops.Sequence{
			FirstRow: int32(i * l.rows), Rows: int32(l.rows), Keys: int32(l.keys), Tables: [...]int32{table, table},
		})
		for row := range l.rows {
			positions = append(positions, int32(l.keys-l.rows+row))
		}
	}
	for _, page := range rand.Perm(l.sequences * blocks) {
		heap = append(heap, int32(page))
	}
	batch := ops.Batch{Sequences: upload(r, sequences), Positions: upload(r, positions), Heap: upload(r, heap).Addr}
	batch.Deterministic = *deterministic
	batch.LastKeys[kv.Group] = batch.Positions
	if l.rows <= ops.MaxShortRows {
		batch.Short, batch.ShortRows = l.sequences, l.rows
	} else {
		batch.Long = sequences
	}
	heads := func() ops.Tensor { return r.random(len(positions), kind.queryHeads*kv.HeadDim, ops.BF16) }
	scratch := r.alloc(attention.ScratchBytes(r.Device))
	attention.Prepare(r.Stream, scratch)
	return &scene{r, kv, batch, heads(), heads(), scratch}
}

func (s *scene) attend(layer int) {
	kv := s.kv
	kv.Offset = int64(layer) * kv.SlabBytes() % kv.PageBytes
	attention.Paged(s.Stream, s.scratch, s.out, s.q, &s.batch, kv, 0.0625)
}

// seen returns how many keys the last of so many rows sees.
func seen(kv ops.KV, keys int) int {
	if kv.WindowTokens > 0 {
		return min(keys, kv.WindowTokens)
	}
	return keys
}

func eachLayer(b *testing.B, loads []load, run func(b *testing.B, kind layerKind, l load)) {
	for _, kind := range layerKinds {
		for _, kind.DType = range []ops.DType{ops.BF16, ops.FP8} {
			for _, l := range loads {
				name := fmt.Sprintf("%s/%s/%s/%dx%dx%d", kind.model, kind.Group, kind.DType, l.sequences, l.rows, l.keys)
				b.Run(name, func(b *testing.B) { run(b, kind, l) })
			}
		}
	}
}

// BenchmarkDecode goes through as many layers as the model has, so the pool is
// as large as it really is, and no layer is still in the cache at its next turn.
func BenchmarkDecode(b *testing.B) {
	loads := []load{
		{1, 1, 1025}, {1, 5, 1025}, {2, 1, 1025}, {4, 1, 1025}, {8, 1, 1025}, {16, 1, 1025}, {16, 5, 1025},
		{64, 1, 513}, {128, 1, 513}, {256, 1, 513}, {1, 1, 8193}, {1, 1, 65537}, {1, 5, 65537}, {8, 5, 30001},
	}
	eachLayer(b, loads, func(b *testing.B, kind layerKind, l load) {
		if kind.WindowTokens > 0 && l.keys > 2*kind.WindowTokens {
			b.Skip("a longer context reads no more")
		}
		r := newRig(b)
		bytes := int64(l.sequences*seen(kind.KV, l.keys)) * kind.SlabBytes() / messages.BlockTokens
		if bytes*int64(kind.count) > int64(r.Device.TotalBytes)/2 {
			b.Skip("the pool would take over half of the card")
		}
		s := newScene(r, kind, l, kind.count)
		s.measure(b, kind.count, float64(bytes), "TB/s", s.attend)
	})
}

// BenchmarkPrefill counts only the arithmetic on keys that a row sees.
func BenchmarkPrefill(b *testing.B) {
	eachLayer(b, []load{{1, 4096, 4096}, {1, 16384, 16384}}, func(b *testing.B, kind layerKind, l load) {
		scores := 0
		for row := range l.rows {
			scores += seen(kind.KV, row+1)
		}
		s := newScene(newRig(b), kind, l, 1)
		s.measure(b, 2, float64(4*scores*kind.queryHeads*kind.HeadDim), "TFLOP/s", s.attend)
	})
}

// BenchmarkVision has the patches of an image of 280 soft tokens.
func BenchmarkVision(b *testing.B) {
	const patches, heads, headDim = 2520, 16, 72
	r := newRig(b)
	tensor := func() ops.Tensor { return r.random(patches, heads*headDim, ops.BF16) }
	out, q, k, v := tensor(), tensor(), tensor(), tensor()
	r.measure(b, 8, 4*patches*patches*heads*headDim, "TFLOP/s", func(int) {
		attention.Dense(r.Stream, out, q, k, v, headDim, 0.125)
	})
}
