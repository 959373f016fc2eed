package selfcheck

import (
	"fmt"
	"math"

	"troupe/gpu/internal/ops"
)

// rowCounts lie on both sides of each change of kernel.
var rowCounts = []int{1, 5, 9, 16, 17, 33, 64, 65, 129}

func productCases() []Case {
	cases := []Case{{"Linear/logits", logits}, {"Linear/from float32", linear(768, 256, ops.F32, ops.F32)}}
	for _, dtype := range []ops.DType{ops.BF16, ops.FP8} {
		for _, shape := range [][2]int{{16384, hidden}, {hidden, 8192}, {hidden, mlpWidth}, {1152, 4304}, {144, 304}} {
			cases = append(cases, Case{fmt.Sprintf("Linear/%s %dx%d", dtype, shape[0], shape[1]), linear(shape[0], shape[1], ops.BF16, dtype)})
		}
		cases = append(cases,
			Case{fmt.Sprintf("GatedLinear/%s gelu", dtype), gatedLinear(mlpWidth, hidden, dtype, ops.GELU)},
			Case{fmt.Sprintf("GatedLinear/%s silu", dtype), gatedLinear(1536, 576, dtype, ops.SiLU)},
			Case{fmt.Sprintf("Experts/%s 16 of 704", dtype), experts(16, 8, 704, 2816, dtype)},
			Case{fmt.Sprintf("Experts/%s 128 of 80", dtype), experts(128, 3, 80, 144, dtype)})
	}
	return append(cases,
		Case{"Experts/BF16 128 of 88", experts(128, 3, 88, 136, ops.BF16)},
		Case{"Experts/BF16 200 of 16", experts(200, 10, 16, 136, ops.BF16)},
		Case{"Linear/FP8 extreme rows", extremeRows})
}

// weightsFor keeps a product's deviation near one.
func (b *bench) weightsFor(use ops.Use, rows, cols int, format, dtype ops.DType) ops.Matrix {
	return b.matrix(rows, cols, use, format, dtype, 1/math.Sqrt(float64(cols)))
}

func linear(outputs, inputs int, format, dtype ops.DType) func(*bench) {
	return func(b *bench) {
		w := b.weightsFor(ops.ForLinear, outputs, inputs, format, dtype)
		tolerance := roundedOnce
		if dtype == ops.FP8 {
			tolerance = roundedInSteps // A sum is rounded before its row's scale too, or is made in fp8.
		}
		for _, rows := range rowCounts {
			dst := b.poisoned(rows, outputs+8, b.compute).ColRange(8, outputs)
			b.Linear(dst, b.inputs(rows, inputs), w)
			b.expect(fmt.Sprint(rows, " rows"), dst, tolerance)
		}
	}
}

func logits(b *bench) {
	const tokens = 20003
	w := b.weightsFor(ops.ForTable, tokens, hidden, ops.BF16, ops.BF16)
	for _, rows := range []int{1, 20, 100} {
		dst := b.poisoned(rows, tokens, ops.F32)
		b.Linear(dst, b.activations(rows, hidden), w)
		b.expect(fmt.Sprint(rows, " rows"), dst, inFloat32)
	}
}

func gatedLinear(width, inputs int, dtype ops.DType, act ops.Activation) func(*bench) {
	return func(b *bench) { b.expectGated(b.weightsFor(ops.ForGated, 2*width, inputs, ops.BF16, dtype), act) }
}

func (b *bench) expectGated(w ops.Matrix, act ops.Activation) {
	for _, rows := range rowCounts {
		dst := b.poisoned(rows, w.Rows/2, b.compute)
		b.GatedLinear(dst, b.inputs(rows, w.Cols), w, act, b.poisoned(rows, w.Rows, b.compute))
		b.expect(fmt.Sprint(rows, " gated rows"), dst, roundedInSteps)
	}
}

// mixture returns random experts, with no rows yet.
func (b *bench) mixture(count, chosen, width, hidden int, dtype ops.DType) ops.Experts {
	return ops.Experts{
		GateUp: b.weightsFor(ops.ForExperts, count*2*width, hidden, ops.BF16, dtype),
		Down:   b.weightsFor(ops.ForExperts, count*hidden, width, ops.BF16, dtype),
		Scales: b.gain(count, 1), Chosen: chosen, Activation: ops.GELU,
	}
}

func experts(count, chosen, width, hidden int, dtype ops.DType) func(*bench) {
	return func(b *bench) { b.expectExperts(b.mixture(count, chosen, width, hidden, dtype)) }
}

func (b *bench) expectExperts(e ops.Experts) {
	count, width, hidden := e.Scales.Cols, e.Down.Cols, e.GateUp.Cols
	for _, rows := range []int{1, 5, 16, 150} {
		e.In = b.inputs(rows, hidden)
		e.Out = b.poisoned(rows, hidden, b.compute)
		e.Logits = b.floats(b.normal(rows*count, 0, 1), count)
		e.Scratch = b.poisoned(rows*e.Chosen, 3*width+2*hidden, ops.F32)
		b.mix(e)
		b.expect(fmt.Sprint(rows, " mixed rows"), e.Out, b.bound(roundedInSteps, roundedToFP8))
	}
}

// mix runs a mixture. For a few rows of an odd number it puts a product in the middle, as
// a model does. Any product serves, so it takes all the gates as one matrix.
func (b *bench) mix(e ops.Experts) {
	b.Route(e)
	if rows := e.In.Rows; rows%2 == 1 && rows < 64 {
		b.Linear(b.scratch.New(rows, e.GateUp.Rows, b.compute), e.In, e.GateUp)
	}
	b.Experts(e)
}
