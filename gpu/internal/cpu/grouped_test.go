package cpu

import (
	"fmt"
	"math"
	"testing"

	"troupe/gpu/internal/ops"
)

// dummy fills a matrix of m's format and shape with random weights.
func (r *rig) dummy(m ops.Matrix) ops.Matrix {
	_, bytes, err := r.store.Plan(m)
	r.must(err)
	m.Addr, err = r.Allocate(bytes)
	r.must(err)
	if m.Quantized() {
		r.must(r.store.LoadQuantized(m, dummySource(m)))
	} else {
		r.must(r.store.Randomize(m, 1, 0.1))
	}
	return m
}

func dummySource(m ops.Matrix) ops.QuantizedSource {
	return ops.RandomQuantized(m, 1, float32(math.Sqrt(3/float64(m.Cols))))
}

// dequantized returns the weights that dummy gives a quantized matrix.
func dequantized(m ops.Matrix) (held [][]float64) {
	rows := ops.NewQuantizedRows(m, m.Rows)
	dummySource(m)(rows, 0)
	values := make([]float32, m.Cols)
	for i := range m.Rows {
		rows.Dequantize(values, i)
		held = append(held, widened(values))
	}
	return held
}

// The shape leaves a strip and the wider groups unfinished.
func quantizedMatrices() (matrices []ops.Matrix) {
	const rows, cols = 150, 424
	add := func(dtype ops.DType, groups ops.Groups) {
		matrices = append(matrices, ops.Matrix{Rows: rows, Cols: cols, DType: dtype, Groups: groups})
	}
	add(ops.FP8, ops.Groups{})
	add(ops.FP8, ops.Groups{Cols: 128, Scales: ops.F32})
	add(ops.FP4, ops.Groups{Cols: 16, Scales: ops.FP8})
	for _, dtype := range []ops.DType{ops.U4, ops.U8} {
		add(dtype, ops.Groups{Cols: 8, Scales: ops.F32, Zeros: true})
		add(dtype, ops.Groups{Cols: 32, Scales: ops.BF16})
		add(dtype, ops.Groups{Cols: 96, Scales: ops.F16, Zeros: true})
		add(dtype, ops.Groups{Cols: 160, Scales: ops.F16})
		add(dtype, ops.Groups{Cols: cols, Scales: ops.BF16, Zeros: true})
	}
	return matrices
}

func TestQuantizedProductsAreExactInAnyBatch(t *testing.T) {
	r := newRig(t, 2)
	for _, m := range quantizedMatrices() {
		m = r.dummy(m)
		held := dequantized(m)
		x, all := r.normal(30, m.Cols), r.empty(30, m.Rows)
		r.Linear(all, x, m)
		for i := range x.Rows {
			r.near(m.FormatName(), row(all, i), product(held, row64(x, i)))
		}
		for _, rows := range []int{1, 2, 7} {
			some := r.empty(rows, m.Rows)
			r.Linear(some, x.RowRange(3, rows), m)
			r.identical(fmt.Sprintf("%s, %d rows", m.FormatName(), rows), some, all.RowRange(3, rows))
		}
	}
}

func TestEmbedReadsQuantizedTables(t *testing.T) {
	r := newRig(t, 1)
	for _, m := range quantizedMatrices() {
		ids := []int32{0, 70, 149}
		out := r.empty(len(ids), m.Cols)
		r.Embed(out, r.dummy(m), list(r, ids...), 0, 1)
		held := dequantized(m)
		for i, id := range ids {
			r.near(m.FormatName(), row(out, i), held[id])
		}
	}
}

func TestQuantizedWeightsStaySmall(t *testing.T) {
	m := ops.Matrix{Rows: 21504, Cols: 5376, DType: ops.U4, Groups: ops.Groups{Cols: 32, Scales: ops.BF16}}
	const want = 21504 * 5376 * 4.5 / 8
	if _, bytes, err := new(store).Plan(m); bytes != want || err != nil {
		t.Errorf("%s takes %d bytes (%v), want %d", m.FormatName(), bytes, err, int64(want))
	}
}
