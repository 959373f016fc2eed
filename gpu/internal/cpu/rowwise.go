package cpu

import (
	"math"
	"time"

	"troupe/gpu/internal/cpu/internal/vector"
	"troupe/gpu/internal/ops"
)

func (d *device) Embed(dst ops.Tensor, table ops.Matrix, ids ops.Tensor, firstID int, scale float32) {
	m := packed(table)
	d.each(dst.Rows, time.Duration(4*m.Cols), func(s *scratch, r int) {
		out, id := row(dst, r), word(ids, r)-firstID
		if id < 0 || id >= m.Rows {
			clear(out)
			return
		}
		if m.grouped() {
			s.readGrouped(out, m, id)
		} else {
			elements := resize(&s.bytes, m.RowBytes())
			m.getRow(id, elements)
			ops.Decode(out, elements, m.DType)
		}
		if m.HasRowScales() {
			vector.Scale(out, out, m.scales()[id])
		}
		vector.Scale(out, out, scale)
	})
}

func (d *device) Norm(dst, x, gain ops.Tensor, eps float32) {
	d.eachRow(x, func(_ *scratch, r int) { norm(row(dst, r), row(x, r), row(gain, 0), eps) })
}

// norm sets out to x over its root mean square, times gain unless that is nil.
func norm(out, x, gain []float32, eps float32) {
	factor := float32(1 / math.Sqrt(float64(vector.SumSquares(x)/float32(len(x))+eps)))
	if gain == nil {
		vector.Scale(out, x, factor)
	} else {
		vector.ScaleBy(out, x, gain, factor)
	}
}

func (d *device) Add(res ops.Residual) {
	d.eachRow(res.X, func(s *scratch, r int) {
		x, y := row(res.X, r), row(res.Y, r)
		buffer := resize(&s.floats, 2*len(y))
		normed, other := buffer[:len(y)], buffer[len(y):]
		if join := res.Join; join.Given() {
			norm(normed, y, row(join.YGain, 0), res.Eps)
			norm(other, row(join.Z, r), row(join.ZGain, 0), res.Eps)
			vector.AddScaled(normed, other, 1)
			y = normed
		}
		if res.PostGain.Given() {
			norm(normed, y, row(res.PostGain, 0), res.Eps)
			y = normed
		}
		vector.AddScaled(x, y, 1)
		vector.Scale(x, x, res.Scale)
		if res.Next.Given() {
			norm(row(res.Next, r), x, row(res.NextGain, 0), res.Eps)
		}
		if res.Fork.Given() {
			for i, out := range res.Fork.Outs {
				norm(row(out, r), x, row(res.Fork.Gains[i], 0), res.Eps)
			}
		}
	})
}

var activations = [...]func(out, gate, up []float32){ops.GELU: vector.GELU, ops.SiLU: vector.SiLU}

func (d *device) Gate(dst, gate, up ops.Tensor, act ops.Activation) {
	d.eachRow(dst, func(_ *scratch, r int) { activations[act](row(dst, r), row(gate, r), row(up, r)) })
}

func (d *device) Clamp(dst, x ops.Tensor, low, high float32) {
	d.eachRow(x, func(_ *scratch, r int) {
		out := row(dst, r)
		for i, value := range row(x, r) {
			out[i] = min(max(value, low), high)
		}
	})
}

func (d *device) Copy(dst, src ops.Tensor) {
	d.eachRow(dst, func(_ *scratch, r int) { copy(rowBytes(dst, r), rowBytes(src, r)) })
}

func (d *device) Gather(dst, src, rows ops.Tensor) {
	d.eachRow(dst, func(_ *scratch, r int) { copy(rowBytes(dst, r), rowBytes(src, word(rows, r))) })
}

func rowBytes(t ops.Tensor, r int) []byte {
	one := t.RowRange(r, 1)
	return at[byte](one.Addr, one.Bytes())
}
