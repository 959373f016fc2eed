package selfcheck

import (
	"fmt"
	"math"
	"slices"

	"troupe/gpu/internal/ops"
)

// byChannel stands for a group that is as wide as its matrix.
const byChannel = math.MaxInt32

// format is a quantized format of ops.Matrix.
type format struct {
	name     string
	elements ops.DType
	groups   ops.Groups
}

// formats are those of common checkpoints, and the narrow groups that many ranks make of them.
var formats = []format{
	{"int4 in 32s", ops.U4, ops.Groups{Cols: 32, Scales: ops.BF16}},
	{"int4 in 128s", ops.U4, ops.Groups{Cols: 128, Scales: ops.BF16}},
	{"int4 by channel", ops.U4, ops.Groups{Cols: byChannel, Scales: ops.F32}},
	{"asymmetric int4 in 32s", ops.U4, ops.Groups{Cols: 32, Scales: ops.F16, Zeros: true}},
	{"asymmetric int4 in 192s", ops.U4, ops.Groups{Cols: 192, Scales: ops.BF16, Zeros: true}},
	{"int4 in 16s", ops.U4, ops.Groups{Cols: 16, Scales: ops.BF16}},
	{"int8 by channel", ops.U8, ops.Groups{Cols: byChannel, Scales: ops.F32}},
	{"asymmetric int8 in 32s", ops.U8, ops.Groups{Cols: 32, Scales: ops.F16, Zeros: true}},
	{"asymmetric int8 in 8s", ops.U8, ops.Groups{Cols: 8, Scales: ops.BF16, Zeros: true}},
	{"fp8 by channel", ops.FP8, ops.Groups{}},
	{"fp8 in 128s", ops.FP8, ops.Groups{Cols: 128, Scales: ops.BF16}},
	{"fp8 in 16s", ops.FP8, ops.Groups{Cols: 16, Scales: ops.F32}},
	{"nvfp4", ops.FP4, ops.Groups{Cols: 16, Scales: ops.FP8}},
	{"nvfp4 in 8s", ops.FP4, ops.Groups{Cols: 8, Scales: ops.FP8}},
}

// quantizedShapes are outputs by inputs. The first has too few outputs to fill a card, and
// ends within a group and a chunk. The second gives each multiprocessor several tiles.
var quantizedShapes = [][2]int{{604, 2120}, {12288, 320}}

// wideRows is so many rows that a matrix of them gets kernels of its own for small batches.
const wideRows = 25616

func formatCases() (cases []Case) {
	for _, f := range formats {
		cases = append(cases, Case{"Quantized/" + f.name, f.compareWithDequantized}, Case{"SameBits/Quantized " + f.name, f.compareBatches})
	}
	return cases
}

// compareWithDequantized has every op that reads a matrix compared with the same op on plain weights.
func (f format) compareWithDequantized(b *bench) {
	for _, shape := range slices.Concat(quantizedShapes, [][2]int{{wideRows, 96}}) {
		w := f.weights(b, ops.ForLinear, shape[0], shape[1])
		// Float32 results show a weight that is off by its last bit.
		tolerance := inFloat32
		if f.groups.Scales == ops.F32 {
			tolerance = someRoundedApart
		}
		for _, rows := range []int{1, 20, 130} {
			dst := b.poisoned(rows, w.Rows, ops.F32)
			b.Linear(dst, b.inputs(rows, w.Cols), w)
			b.expect(fmt.Sprintf("%d rows by %dx%d", rows, w.Rows, w.Cols), dst, b.bound(tolerance, summedInFP8))
		}
	}
	b.expectGated(f.weights(b, ops.ForGated, 2*776, 576), ops.SiLU)
	b.expectExperts(f.mixture(b))
	b.expectEmbedded(f.weights(b, ops.ForTable, 101, 2120))
}

func (f format) compareBatches(b *bench) {
	for _, shape := range quantizedShapes {
		b.expectSameLinear(f.weights(b, ops.ForLinear, shape[0], shape[1]), b.compute)
	}
	b.expectSameGated(f.weights(b, ops.ForGated, 2*776, 576), ops.GELU)
	b.expectSameGated(f.weights(b, ops.ForGated, wideRows, 832), ops.GELU)
	b.expectSameExperts(f.mixture(b))
}

func (f format) mixture(b *bench) ops.Experts {
	const count, width, hidden = 64, 88, 272
	return ops.Experts{
		GateUp: f.weights(b, ops.ForExperts, count*2*width, hidden),
		Down:   f.weights(b, ops.ForExperts, count*hidden, width),
		Scales: b.gain(count, 1), Chosen: 3, Activation: ops.GELU,
	}
}

// weights loads a random matrix. The reference gets its dequantized values, so that
// the two sides share no decoder.
func (f format) weights(b *bench, use ops.Use, rows, cols int) ops.Matrix {
	m := ops.Matrix{Rows: rows, Cols: cols, DType: f.elements, Groups: f.groups, Use: use}
	m.Groups.Cols = min(m.Groups.Cols, cols)
	source := withSigns(ops.RandomQuantized(m, b.random.Uint64(), float32(math.Sqrt(3/float64(cols)))))
	if b.tested == nil {
		m = b.plan(m)
		b.check(b.store.LoadQuantized(m, source))
		m.Addr += b.mapped
		return m
	}
	// A weight is rounded to the format in which the tested side computes. Those with a
	// row's scale lose nothing, since that is applied later.
	plain := ops.Matrix{Rows: rows, Cols: cols, DType: b.tested.compute, Use: use}
	if m.HasRowScales() {
		plain.DType = ops.F32
	}
	plain = b.plan(plain)
	b.inFP8 = b.takesFP8(m)
	b.check(b.store.Load(plain, []ops.Source{dequantized(m, source)}))
	plain.Addr += b.mapped
	return plain
}

// withSigns makes every third scale of a row negative.
func withSigns(source ops.QuantizedSource) ops.QuantizedSource {
	return func(dst ops.QuantizedRows, first int) {
		source(dst, first)
		for i := range dst.GroupScales {
			if i%dst.RowGroups()%3 == 1 {
				dst.GroupScales[i] *= -1
			}
		}
	}
}

func dequantized(m ops.Matrix, source ops.QuantizedSource) ops.Source {
	rows := ops.NewQuantizedRows(m, m.Rows)
	source(rows, 0)
	values := make([]float32, m.Rows*m.Cols)
	for row := range m.Rows {
		rows.Dequantize(values[row*m.Cols:][:m.Cols], row)
	}
	return ops.Source{Data: ops.BytesOf(values), Rows: m.Rows, Cols: m.Cols, Stride: m.Cols, DType: ops.F32}
}
