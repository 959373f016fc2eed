package selfcheck

import (
	"bytes"
	"errors"
	"fmt"

	"troupe/gpu/internal/ops"
)

// batchSizes lie on both sides of each change of kernel, and of each change to cuBLAS.
var batchSizes = []int{2, 8, 9, 16, 17, 32, 33, 48, 49, 64, 65, 80, 81, 128, 129, 192, 193, 257, 513, 1025, 2049, 4096}

// distinctRows is how many different rows fill a batch. It is prime, so each comes
// at every place in a tile.
const distinctRows = 37

// sameProductCases check that a row has the same bits alone as in any batch.
func sameProductCases() []Case {
	cases := []Case{
		{"SameBits/Linear logits", sameLinear(20003, hidden, ops.BF16, ops.F32)},
		{"SameBits/Linear router", sameLinear(128, 2816, ops.BF16, ops.F32)},
	}
	for _, dtype := range []ops.DType{ops.BF16, ops.FP8} {
		for _, shape := range [][2]int{{16384, hidden}, {hidden, 8192}, {hidden, mlpWidth}, {1152, 4304}, {144, 304}} {
			cases = append(cases, Case{fmt.Sprintf("SameBits/Linear %s %dx%d", dtype, shape[0], shape[1]), sameLinear(shape[0], shape[1], dtype, ops.BF16)})
		}
		cases = append(cases,
			Case{fmt.Sprintf("SameBits/GatedLinear %s gelu", dtype), sameGatedLinear(mlpWidth/2, hidden, dtype, ops.GELU)},
			Case{fmt.Sprintf("SameBits/GatedLinear %s silu", dtype), sameGatedLinear(1536, 576, dtype, ops.SiLU)},
			Case{fmt.Sprintf("SameBits/Experts %s 16 of 704", dtype), sameExperts(16, 2, 704, 2816, dtype)},
			Case{fmt.Sprintf("SameBits/Experts %s 128 of 80", dtype), sameExperts(128, 8, 80, 144, dtype)})
	}
	return cases
}

func sameLinear(outputs, inputs int, dtype, out ops.DType) func(*bench) {
	return func(b *bench) {
		if out != ops.F32 {
			out = b.compute
		}
		b.expectSameLinear(b.weightsFor(ops.ForLinear, outputs, inputs, ops.BF16, dtype), out)
	}
}

func (b *bench) expectSameLinear(w ops.Matrix, out ops.DType) {
	x := b.activations(distinctRows, w.Cols)
	b.expectSameRows(func(rows ops.Tensor) ops.Tensor {
		dst := b.scratch.New(rows.Rows, w.Rows, out)
		b.Linear(dst, b.gathered(x, rows), w)
		return dst
	})
}

func sameGatedLinear(width, inputs int, dtype ops.DType, act ops.Activation) func(*bench) {
	return func(b *bench) { b.expectSameGated(b.weightsFor(ops.ForGated, 2*width, inputs, ops.BF16, dtype), act) }
}

func (b *bench) expectSameGated(w ops.Matrix, act ops.Activation) {
	x := b.activations(distinctRows, w.Cols)
	b.expectSameRows(func(rows ops.Tensor) ops.Tensor {
		dst := b.scratch.New(rows.Rows, w.Rows/2, b.compute)
		b.GatedLinear(dst, b.gathered(x, rows), w, act, b.scratch.New(rows.Rows, w.Rows, b.compute))
		return dst
	})
}

func sameExperts(count, chosen, width, hidden int, dtype ops.DType) func(*bench) {
	return func(b *bench) { b.expectSameExperts(b.mixture(count, chosen, width, hidden, dtype)) }
}

func (b *bench) expectSameExperts(e ops.Experts) {
	count, width, hidden := e.Scales.Cols, e.Down.Cols, e.GateUp.Cols
	x := b.activations(distinctRows, hidden)
	logits := b.floats(b.normal(distinctRows*count, 0, 1), count)
	b.expectSameRows(func(rows ops.Tensor) ops.Tensor {
		e.Out = b.scratch.New(rows.Rows, hidden, b.compute)
		e.In = b.gathered(x, rows)
		e.Logits = b.gathered(logits, rows)
		e.Scratch = b.scratch.New(rows.Rows*e.Chosen, 3*width+2*hidden, ops.F32)
		b.mix(e)
		return e.Out
	})
}

// gathered returns the listed rows of t.
func (b *bench) gathered(t, rows ops.Tensor) ops.Tensor {
	chosen := b.scratch.New(rows.Rows, t.Cols, t.DType)
	b.Gather(chosen, t, rows)
	return chosen
}

// expectSameRows fails unless each of distinctRows rows gives the same bits in every
// batch as it does alone. op gets a batch as a list of those rows, and returns a dense result.
func (b *bench) expectSameRows(op func(rows ops.Tensor) ops.Tensor) {
	run := func(rows ...int32) []byte {
		defer b.scratch.Release(b.scratch.Mark())
		return b.read(op(b.list(rows...)))
	}
	var alone [distinctRows][]byte
	for row := range alone {
		alone[row] = run(int32(row))
	}
	if bytes.Equal(alone[0], alone[1]) {
		b.check(errors.New("two different rows gave the same result"))
	}
	for turn, size := range batchSizes {
		rows := make([]int32, size)
		for place := range rows {
			// Each batch starts at another row, so that what the last one wrote cannot pass.
			rows[place] = int32((place + turn) % distinctRows)
		}
		results := run(rows...)
		for place, row := range rows {
			if want := alone[row]; !bytes.Equal(results[place*len(want):][:len(want)], want) {
				b.check(fmt.Errorf("row %d of a batch of %d has other bits than the same row alone", place, size))
				return
			}
		}
	}
}
