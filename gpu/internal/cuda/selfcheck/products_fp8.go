package selfcheck

import (
	"cmp"
	"slices"

	"troupe/gpu/internal/ops"
)

// fp8Multiplier is a device that rounds the activations of some products to fp8.
type fp8Multiplier interface {
	// TakesFP8 reports whether it does so for m, with a scale for each row of activations.
	TakesFP8(m ops.Matrix) bool
}

// takesFP8 answers for the tested side, whichever side b is.
func (b *bench) takesFP8(m ops.Matrix) bool {
	device, canRound := cmp.Or(b.tested, b).Device.(fp8Multiplier)
	return canRound && device.TakesFP8(m)
}

// inputs returns activations for a product, in rows that are longer than they need be.
// Where the tested side rounds them to fp8, the reference gets them rounded.
func (b *bench) inputs(rows, cols int) ops.Tensor {
	return b.inputsOf(b.normal(rows*(cols+inputPadding), 0, 1), cols)
}

// inputPadding is how much longer those rows are.
const inputPadding = 8

// inputsOf is inputs with the given values, which include the padding.
func (b *bench) inputsOf(values []float32, cols int) ops.Tensor {
	stride := cols + inputPadding
	rows := len(values) / stride
	if b.inFP8 && b.tested != nil {
		for row := range rows {
			roundToFP8(values[row*stride:][:cols])
		}
	}
	return b.holding(encode(values, b.compute), stride, b.compute).ColRange(0, cols)
}

// roundToFP8 multiplies where ops.Quantize divides, as the kernel does. Many values of
// bfloat16 come to lie midway between two of fp8, and there the difference shows.
func roundToFP8(row []float32) {
	peak := max(slices.Max(row), -slices.Min(row))
	if peak == 0 {
		return
	}
	factor := ops.FP8Max / peak
	for i, value := range row {
		row[i] = ops.FromFP8(ops.ToFP8(value*factor)) / factor
	}
}

// extremeRows multiplies a row of zeros, a huge row, a tiny one and one with a single huge
// value. Each row's scale must stay finite, and reach no other row.
func extremeRows(b *bench) {
	const outputs, cols = 256, 1024
	w := b.weightsFor(ops.ForLinear, outputs, cols, ops.BF16, ops.FP8)
	var values []float32
	for _, deviation := range []float64{0, 1, 1e30, 1e-20, 1} {
		values = append(values, b.normal(cols+inputPadding, 0, deviation)...)
	}
	values[len(values)-cols] = 0x1p40
	x := b.inputsOf(values, cols)
	dst := b.poisoned(x.Rows, outputs, b.compute)
	b.Linear(dst, x, w)
	b.expect("the rows", dst, roundedInSteps)
}

// bound returns the tolerance for the case's products.
func (b *bench) bound(usual, inFP8 float64) float64 {
	if b.inFP8 {
		return inFP8
	}
	return usual
}
