package cpu

import (
	"troupe/gpu/internal/cpu/internal/vector"
	"troupe/gpu/internal/ops"
)

const (
	// bandRows bounds the rows of activations that meet a strip of weights at once,
	// so that their sums stay in cache from one block to the next.
	bandRows = 192
	// Up to fewRows rows take one pass over a block, and prefetch nearBytes ahead.
	// More prefetch the next block. Tuned with BenchmarkLinear on an EPYC Milan.
	fewRows, nearBytes = 6, 1024
)

func (d *device) Linear(dst, x ops.Tensor, w ops.Matrix) { d.linear(dst, x, packed(w), 0) }

func (d *device) GatedLinear(dst, x ops.Tensor, w ops.Matrix, act ops.Activation, scratch ops.Tensor) {
	d.gatedLinear(dst, x, packed(w), 0, act, scratch)
}

// linear multiplies x by dst.Cols rows of w, from firstRow on.
func (d *device) linear(dst, x ops.Tensor, w matrix, firstRow int) {
	d.eachArea(dst, x.Cols, func(s *scratch, a area) {
		s.multiply(a.of(dst), a.inputs(x), w, firstRow+a.column)
	})
}

// gatedLinear takes dst.Cols rows of w from firstRow on as the gate, and as many
// after them as up. both has room for the two products.
func (d *device) gatedLinear(dst, x ops.Tensor, w matrix, firstRow int, act ops.Activation, both ops.Tensor) {
	d.eachArea(dst, 2*x.Cols, func(s *scratch, a area) {
		out, gate, up := a.of(dst), a.of(both), a.of(both.ColRange(dst.Cols, dst.Cols))
		s.multiply(gate, a.inputs(x), w, firstRow+a.column)
		s.multiply(up, a.inputs(x), w, firstRow+dst.Cols+a.column)
		for r := range a.rows {
			activations[act](row(out, r), row(gate, r), row(up, r))
		}
	})
}

// area is a rectangle of a product's output.
type area struct{ row, rows, column, columns int }

func (a area) of(t ops.Tensor) ops.Tensor     { return a.inputs(t).ColRange(a.column, a.columns) }
func (a area) inputs(x ops.Tensor) ops.Tensor { return x.RowRange(a.row, a.rows) }

// eachArea covers dst with areas, each one band high and some strips wide.
// Every element of dst takes depth multiplications.
func (d *device) eachArea(dst ops.Tensor, depth int, body func(s *scratch, a area)) {
	if dst.Rows == 0 {
		return
	}
	strips, bands := ceilDiv(dst.Cols, stripRows), ceilDiv(dst.Rows, bandRows)
	d.threads.For(bands*strips, productCost(dst.Rows/bands, stripRows*depth), func(thread, first, end int) {
		for first < end {
			band, strip := first/strips, first%strips
			count := min(end-first, strips-strip)
			top, bottom, column := band*dst.Rows/bands, (band+1)*dst.Rows/bands, strip*stripRows
			body(&d.scratch[thread], area{top, bottom - top, column, min(count*stripRows, dst.Cols-column)})
			first += count
		}
	})
}

// multiply sets out to x times out.Cols rows of w, from firstRow on.
func (s *scratch) multiply(out, x ops.Tensor, w matrix, firstRow int) {
	endRow := firstRow + out.Cols
	for strip := firstRow / stripRows; strip*stripRows < endRow; strip++ {
		low, high := max(firstRow, strip*stripRows), min(endRow, (strip+1)*stripRows)
		part := out.ColRange(low-firstRow, high-low)
		if part.Cols == stripRows {
			s.multiplyStrip(rowsOf(part), x, w, strip, high < endRow)
			continue
		}
		whole := vector.Rows{Data: resize(&s.floats, x.Rows*stripRows), Stride: stripRows}
		s.multiplyStrip(whole, x, w, strip, high < endRow)
		for r := range x.Rows {
			copy(row(part, r), whole.Row(r, stripRows)[low%stripRows:])
		}
	}
}

// multiplyStrip sets out to x times one strip. more says that the next strip
// follows, and is worth prefetching.
func (s *scratch) multiplyStrip(out vector.Rows, x ops.Tensor, m matrix, strip int, more bool) {
	if m.grouped() {
		s.multiplyGrouped(out, x, m.strip(strip))
	} else {
		m.multiplyPanels(out, x, strip, more)
	}
	if m.HasRowScales() {
		scales := m.scales()[strip*stripRows:][:stripRows]
		for r := range x.Rows {
			vector.ScaleBy(out.Row(r, stripRows), out.Row(r, stripRows), scales, vector.Gain(m.DType))
		}
	}
}

// multiplyPanels is multiplyStrip for a matrix without groups, before any row scales.
func (m matrix) multiplyPanels(out vector.Rows, x ops.Tensor, strip int, more bool) {
	in := rowsOf(x)
	for column := 0; column < m.Cols; column += m.depth {
		block := m.block(strip, column)
		if x.Rows <= fewRows {
			block.Ahead = nearBytes
		} else if more || column+m.depth < m.Cols {
			block.Ahead = block.Depth * block.LineBytes
		}
		if column == 0 {
			vector.Multiply(out, in, x.Rows, &block)
		} else {
			vector.MultiplyAdd(out, in.From(0, column), x.Rows, &block)
		}
	}
}
