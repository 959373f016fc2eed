package selfcheck

import (
	"fmt"

	"troupe/gpu/internal/ops"
)

// The 31B's sizes.
const (
	hidden     = 5376
	mlpWidth   = 21504
	vocabulary = 262144
	eps        = 1e-6
)

var activationNames = [...]string{ops.GELU: "gelu", ops.SiLU: "silu"}

func rowCases() []Case {
	cases := []Case{{"Embed/bf16", embed}, {"Randomize", randomize}, {"Copy", copyRows}, {"Gather", gather}}
	for _, cols := range []int{144, hidden, 8192} {
		cases = append(cases, Case{fmt.Sprint("Norm/", cols), norm(cols)}, Case{fmt.Sprint("Add/", cols), add(cols)},
			Case{fmt.Sprint("Add/fork and join ", cols), forkAndJoin(cols)})
	}
	for act, name := range activationNames {
		cases = append(cases, Case{"Gate/" + name, gate(ops.Activation(act))})
	}
	return cases
}

func embed(b *bench) {
	b.expectEmbedded(b.matrix(3000, hidden, ops.ForTable, ops.BF16, ops.BF16, 0.02))
}

// expectEmbedded has the table stand for a rank's share of the vocabulary.
func (b *bench) expectEmbedded(table ops.Matrix) {
	const firstID = 1000
	end := int32(firstID + table.Rows)
	dst := b.poisoned(6, table.Cols, b.compute)
	b.Embed(dst, table, b.list(firstID, firstID-1, end-1, end, 0, firstID+45), firstID, 73.5)
	b.expect("the rows", dst, roundedOnce)
}

func randomize(b *bench) {
	// A back end may draw so many rows in several turns.
	const rows = 4000
	for _, dtype := range []ops.DType{ops.BF16, ops.FP8} {
		w, dst := b.plan(ops.Matrix{Rows: rows, Cols: hidden, DType: dtype}), b.poisoned(3, rows, ops.F32)
		b.check(b.store.Randomize(w, 7, 0.03))
		w.Addr += b.mapped
		b.Linear(dst, b.inputs(3, hidden), w)
		b.expect(dtype.String(), dst, b.bound(roundedOnce, summedInFP8))
	}
}

func norm(cols int) func(*bench) {
	return func(b *bench) {
		x, dst := b.activations(7, cols+16).ColRange(8, cols), b.poisoned(7, cols, b.compute)
		b.Norm(dst, x, b.gain(cols, 1), eps)
		b.Norm(x, x, ops.Tensor{}, 0.5)
		b.expect("the norm with a gain", dst, roundedOnce)
		b.expect("the norm in place", x, roundedOnce)
	}
}

func add(cols int) func(*bench) {
	return func(b *bench) {
		full := ops.Residual{
			X: b.activations(300, cols), Y: b.activations(300, cols), PostGain: b.gain(cols, 2), Scale: 0.7, NextGain: b.gain(cols, 1), Eps: eps,
		}
		full.Next = full.Y
		plain := ops.Residual{X: b.activations(5, cols), Y: b.activations(5, cols), Scale: 1}
		b.Add(full)
		b.Add(plain)
		b.expect("the stream", full.X, roundedOnce)
		b.expect("the next norm", full.Next, roundedInSteps)
		b.expect("the plain sum", plain.X, roundedOnce)
	}
}

func forkAndJoin(cols int) func(*bench) {
	return func(b *bench) {
		const rows = 20
		residual := func() ops.Residual {
			return ops.Residual{
				X: b.activations(rows, cols), Y: b.activations(rows, cols), PostGain: b.gain(cols, 2), Scale: 0.7,
				Next: b.poisoned(rows, cols, b.compute), NextGain: b.gain(cols, 1), Eps: eps,
			}
		}
		forked, joined := residual(), residual()
		for i := range forked.Fork.Outs {
			forked.Fork.Outs[i] = b.poisoned(rows, cols, b.compute)
			forked.Fork.Gains[i] = b.gain(cols, 3)
		}
		joined.Join = ops.Join{YGain: b.gain(cols, 1), Z: b.activations(rows, cols), ZGain: b.gain(cols, 2)}
		last := joined
		last.X = b.activations(rows, cols)
		last.Next = ops.Tensor{}
		last.NextGain = ops.Tensor{}
		for _, r := range []ops.Residual{forked, joined, last} {
			b.Add(r)
			b.expect("the stream", r.X, roundedOnce)
		}
		for _, normed := range []ops.Tensor{forked.Next, forked.Fork.Outs[0], forked.Fork.Outs[1], joined.Next} {
			b.expect("a norm of it", normed, roundedInSteps)
		}
	}
}

func gate(act ops.Activation) func(*bench) {
	return func(b *bench) {
		both := b.holding(encode(b.normal(3*2*mlpWidth, 0, 5), b.compute), 2*mlpWidth, b.compute)
		dst := both.ColRange(0, mlpWidth)
		b.Gate(dst, dst, both.ColRange(mlpWidth, mlpWidth), act)
		b.expect("the gated rows", both, roundedOnce)
	}
}

func copyRows(b *bench) {
	wide, numbers := b.activations(4, 2*hidden), b.list(1, 2, 3, 4, 5, 6, 7)
	b.Copy(wide.ColRange(hidden, hidden), b.activations(4, hidden))
	b.Copy(wide.ColRange(1, 3), b.activations(4, 3))
	b.Copy(numbers.RowRange(1, 3), b.list(-8, -9, -10))
	b.expect("the columns", wide, exactly)
	b.expect("the list", numbers, exactly)
}

func gather(b *bench) {
	dst := b.activations(4, 2*hidden)
	b.Gather(dst.ColRange(hidden, hidden), b.activations(9, hidden), b.list(8, 0, 3, 3))
	b.expect("the rows", dst, exactly)
}
