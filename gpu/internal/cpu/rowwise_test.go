package cpu

import (
	"testing"

	"troupe/gpu/internal/ops"
)

func TestNormAndResidualMatchFloat64(t *testing.T) {
	const rows, cols = 150, 301
	r := newRig(t, 3)
	for _, postGain := range []ops.Tensor{{}, r.normal(1, cols)} {
		x, y, out, nextGain := r.normal(rows, cols), r.normal(rows, cols), r.empty(rows, cols), r.normal(1, cols)
		r.Norm(out, x, postGain, eps)
		res := ops.Residual{X: r.clone(x), Y: r.clone(y), PostGain: postGain, Scale: 0.7, NextGain: nextGain, Eps: eps}
		res.Next = res.Y
		r.Add(res)
		for i := range rows {
			r.near("Norm", row(out, i), normed(row64(x, i), postGain))
			before, added := row64(x, i), row64(y, i)
			if postGain.Given() {
				added = normed(added, postGain)
			}
			want := mapped(cols, func(j int) float64 { return (before[j] + added[j]) * 0.7 })
			r.near("the stream", row(res.X, i), want)
			r.near("the next input", row(res.Next, i), normed(want, nextGain))
		}
	}
}

func TestForkAndJoinMatchFloat64(t *testing.T) {
	const rows, cols = 20, 301
	r := newRig(t, 3)
	x, y := r.normal(rows, cols), r.normal(rows, cols)
	forked := ops.Residual{X: r.clone(x), Y: y, Scale: 1, Next: r.empty(rows, cols), NextGain: r.normal(1, cols), Eps: eps}
	for i := range forked.Fork.Outs {
		forked.Fork.Outs[i] = r.empty(rows, cols)
		forked.Fork.Gains[i] = r.normal(1, cols)
	}
	join := ops.Join{YGain: r.normal(1, cols), Z: r.normal(rows, cols), ZGain: r.normal(1, cols)}
	joined := ops.Residual{X: r.clone(x), Y: y, PostGain: r.normal(1, cols), Scale: 1, Eps: eps, Join: join}
	r.Add(forked)
	r.Add(joined)
	plus := func(a, b []float64) []float64 { return mapped(cols, func(j int) float64 { return a[j] + b[j] }) }
	for i := range rows {
		for j, out := range forked.Fork.Outs {
			r.near("a forked input", row(out, i), normed(plus(row64(x, i), row64(y, i)), forked.Fork.Gains[j]))
		}
		both := plus(normed(row64(y, i), join.YGain), normed(row64(join.Z, i), join.ZGain))
		r.near("the joined stream", row(joined.X, i), plus(row64(x, i), normed(both, joined.PostGain)))
	}
}

func TestGateClampAndGather(t *testing.T) {
	r := newRig(t, 2)
	x := r.normal(4, 42)
	gate, clamped, gathered := r.empty(4, 21), r.empty(4, 42), r.empty(2, 42)
	r.Gate(gate, x.ColRange(0, 21), x.ColRange(21, 21), ops.SiLU)
	r.Clamp(clamped, x, -0.5, 1)
	r.Gather(gathered, x, list[int32](r, 3, 0))
	values := row64(x, 3)
	r.near("Gate", row(gate, 3), gated(values, ops.SiLU))
	r.near("Clamp", row(clamped, 3), mapped(42, func(i int) float64 { return min(max(values[i], -0.5), 1) }))
	r.near("Gather", row(gathered, 0), values)
	r.near("Gather", row(gathered, 1), row64(x, 0))
}
