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
	stride := cols + 8
	values := b.normal(rows*stride, 0, 1)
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
	factor := ops.FP8Max / peak
	for i, value := range row {
		row[i] = ops.FromFP8(ops.ToFP8(value*factor)) / factor
	}
}

// bound returns the tolerance for the case's products.
func (b *bench) bound(usual, inFP8 float64) float64 {
	if b.inFP8 {
		return inFP8
	}
	return usual
}
