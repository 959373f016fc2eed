package cpu

import (
	"slices"
	"time"

	"troupe/gpu/internal/cpu/internal/vector"
	"troupe/gpu/internal/ops"
)

func (d *device) RotatePatches(h ops.Heads, width int) {
	coordinates := make([]int32, max(width, ceilDiv(h.Q.Rows, width)))
	for i := range coordinates {
		coordinates[i] = int32(i)
	}
	angles := d.anglesFor(row(h.Frequencies, 0), coordinates)
	d.each(h.Q.Rows, time.Duration(2*h.Q.Cols), func(_ *scratch, r int) {
		turn := func(heads, gain ops.Tensor) {
			for head := range slices.Chunk(row(heads, r), h.HeadDim) {
				normHead(head, head, gain.Given(), gain, h.Eps)
				angles.rotate(head[:h.HeadDim/2], r%width)
				angles.rotate(head[h.HeadDim/2:], r/width)
			}
		}
		turn(h.Q, h.QGain)
		turn(h.K, h.KGain)
		for head := range slices.Chunk(row(h.V, r), h.HeadDim) {
			normHead(head, head, h.NormV, ops.Tensor{}, h.Eps)
		}
	})
}

// AttendAll lays k and v out as slabs, and attends to them as to paged KV.
func (d *device) AttendAll(dst, q, k, v ops.Tensor, headDim int, scale float32) {
	heads := q.Cols / headDim
	kv := slabs{headDim: headDim, dtype: ops.F32}
	kv.pageBytes = heads * 2 * kv.halfBytes()
	if err := d.patches.reserve(ceilDiv(k.Rows, blockTokens) * kv.pageBytes); err != nil {
		d.fail(err)
		return
	}
	kv.base = addrOf(d.patches[0])
	d.each(k.Rows, time.Duration(2*k.Cols), func(s *scratch, r int) {
		for head := range heads {
			kv.write(r, head, headOf(k, r, head, headDim), headOf(v, r, head, headDim), &s.bytes)
		}
	})
	tiles := ceilDiv(q.Rows, tileQueries)
	d.each(heads*tiles, productCost(tileQueries, 2*k.Rows*headDim), func(s *scratch, i int) {
		a, head, first := &s.attention, i/tiles, i%tiles*tileQueries
		for r := first; r < min(q.Rows, first+tileQueries); r++ {
			a.queries = append(a.queries, query{q: headOf(q, r, head, headDim), out: headOf(dst, r, head, headDim), end: k.Rows})
		}
		a.run(&kv, head, scale, 1)
	})
}

func (d *device) Pool(p ops.Pool) {
	squares := p.Width / p.Side
	d.eachRow(p.Out, func(_ *scratch, r int) {
		out, corner := row(p.Out, r), (r/squares*p.Width+r%squares)*p.Side
		clear(out)
		for y := range p.Side {
			for x := range p.Side {
				vector.AddScaled(out, row(p.In, corner+y*p.Width+x), 1)
			}
		}
		vector.Scale(out, out, p.Scale/float32(p.Side*p.Side))
		if p.Bias.Given() {
			vector.AddScaled(out, row(p.Bias, 0), -1)
			vector.ScaleBy(out, out, row(p.Gain, 0), 1)
		}
	})
}

func (d *device) LayerNorm(n ops.LayerNorm) {
	d.eachRow(n.In, func(_ *scratch, r int) {
		out := row(n.Out, r)
		copy(out, row(n.In, r))
		if n.InBias.Given() {
			vector.AddScaled(out, row(n.InBias, 0), 1)
		}
		var sum float64
		for _, value := range out {
			sum += float64(value)
		}
		mean := float32(sum / float64(len(out)))
		for i := range out {
			out[i] -= mean
		}
		norm(out, out, row(n.Gain, 0), n.Eps)
		vector.AddScaled(out, row(n.Bias, 0), 1)
	})
}
