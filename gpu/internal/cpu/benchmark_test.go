package cpu

import (
	"fmt"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"troupe/gpu/internal/ops"
)

// measure runs op and reports its rates for each second of processor time, which
// other programs disturb less than they do the clock. -cpu sets the threads.
func measure(b *testing.B, bytes, multiplyAdds int, op func()) {
	used := func() float64 {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now)
		return float64(now.Nano())
	}
	op()
	start := used()
	for b.Loop() {
		op()
	}
	each := (used() - start) / float64(b.N)
	b.ReportMetric(float64(bytes)/each, "GB/core-s")
	if multiplyAdds > 0 {
		b.ReportMetric(2*float64(multiplyAdds)/each, "GFLOP/core-s")
	}
}

// BenchmarkLinear runs the products of SmolLM2-135M's layers, which fit no cache.
func BenchmarkLinear(b *testing.B) {
	for name, format := range map[string]ops.Matrix{
		"BF16": {DType: ops.BF16},
		"FP8":  {DType: ops.FP8},
		"U4":   {DType: ops.U4, Groups: ops.Groups{Cols: 32, Scales: ops.BF16}},
		"FP4":  {DType: ops.FP4, Groups: ops.Groups{Cols: 16, Scales: ops.FP8}},
	} {
		b.Run(name, func(b *testing.B) {
			weights, elements := smolLMWeights(newRig(b, 1), format)
			for _, rows := range []int{1, 5, 8, 16, 256} {
				b.Run(fmt.Sprintf("rows=%d", rows), func(b *testing.B) {
					r := newRig(b, runtime.GOMAXPROCS(0))
					x, out := r.normal(1, rows*1536), r.poisoned(4*rows*3072)
					measure(b, elements*format.DType.Bits()/8, rows*elements, func() {
						for _, w := range weights {
							r.Linear(ops.Dense(out, rows, w.Rows, ops.F32), ops.Dense(x.Addr, rows, w.Cols, ops.F32), w)
						}
					})
				})
			}
		})
	}
}

// smolLMWeights returns matrices in a keeper's memory, and their total size.
func smolLMWeights(r *rig, format ops.Matrix) (weights []ops.Matrix, elements int) {
	region, err := r.store.Allocate(256 << 20)
	r.must(err)
	for _, shape := range [][2]int{{960, 576}, {576, 576}, {3072, 576}, {576, 1536}} {
		format.Rows, format.Cols = shape[0], shape[1]
		m := r.dummy(format)
		first := at[byte](m.Addr, packed(m).bytes())
		for range 30 {
			m.Addr = region.Addr + ops.Addr(2*elements)
			r.must(r.store.Write(m.Addr, first))
			weights, elements = append(weights, m), elements+m.Rows*m.Cols
		}
	}
	r.must(r.store.Seal(region))
	return weights, elements
}

func BenchmarkAttend(b *testing.B) {
	const tokens = 2048
	for _, shape := range []struct{ heads, group, headDim, sequences, rows int }{
		{3, 3, 64, 32, 1}, {3, 3, 64, 1, 256}, {2, 2, 512, 4, 1}, {2, 2, 512, 4, 5}, {2, 2, 512, 1, 256},
	} {
		b.Run(fmt.Sprintf("%+v", shape), func(b *testing.B) {
			r, width := newRig(b, runtime.GOMAXPROCS(0)), shape.heads*shape.headDim
			l := newLayer(r, ops.KV{Heads: shape.heads, HeadDim: shape.headDim, DType: ops.F32}, shape.sequences, tokens)
			fill(at[float32](l.kv.Pool, shape.sequences*l.blocks*int(l.kv.PageBytes)/4), 0.5)
			var spans [][2]int
			for range shape.sequences {
				spans = append(spans, [2]int{tokens - shape.rows, tokens})
			}
			batch := l.batch(spans...)
			q := r.normal(batch.Positions.Rows, shape.group*width)
			out, elements := r.clone(q), 2*shape.sequences*tokens*width
			measure(b, 4*elements, shape.rows*shape.group*elements, func() { r.Attend(out, q, batch, l.kv, 0.1) })
		})
	}
}

func BenchmarkSample(b *testing.B) {
	for _, setting := range []ops.Pick{{TopP: 1}, {Temperature: 1, TopP: 1}, {Temperature: 1, TopP: 0.9}, {Temperature: 1, TopK: 64, TopP: 0.95}} {
		b.Run(fmt.Sprintf("temperature=%v,k=%d,p=%v", setting.Temperature, setting.TopK, setting.TopP), func(b *testing.B) {
			r, pick := newRig(b, 1), plainPick()
			pick.Temperature, pick.TopK, pick.TopP = setting.Temperature, setting.TopK, setting.TopP
			s := ops.Sampling{Logits: r.normal(1, 262144), Picks: list(r, pick), Outcomes: list(r, ops.Outcome{})}
			measure(b, s.Logits.Bytes(), 0, func() { r.Sample(s) })
		})
	}
}
