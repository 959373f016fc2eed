package cpu

import (
	"troupe/gpu/internal/cpu/internal/vector"
	"troupe/gpu/internal/ops"
)

const (
	// widestChunk bounds the columns of a chunk. A wider group takes several, which
	// repeat its scales.
	widestChunk = 128
	// A product of several rows expands about this many columns at a time: for a few rows
	// as many as stay in L1, and otherwise enough to outweigh loading and storing the sums.
	// Tuned with BenchmarkLinear on a Skylake Xeon.
	fewRowsCols, manyRowsCols = 64, 256
)

func (m matrix) grouped() bool { return m.Groups.Cols > 0 }

// stripFormat returns a strip of m that has no data.
func (m matrix) stripFormat() vector.Strip {
	chunks := m.Groups
	if chunks.Cols > widestChunk {
		chunks.Cols = widestChunk
		for m.RowGroups() > 1 && m.Groups.Cols%chunks.Cols != 0 {
			chunks.Cols /= 2
		}
	}
	return vector.Strip{Elements: m.DType, Groups: chunks}
}

// strip returns one strip of a matrix that has groups.
func (m matrix) strip(index int) vector.Strip {
	strip := m.stripFormat()
	bytes := strip.Bytes(m.Cols)
	strip.Data = at[byte](m.Addr+ops.Addr(index*bytes), bytes)
	return strip
}

// packStrip stores rows, which may be fewer than a strip has.
func packStrip(strip vector.Strip, rows ops.QuantizedRows) {
	groups, rowBytes := rows.RowGroups(), rows.RowBytes()
	scales := make([]float32, rows.Rows)
	for first := 0; first < rows.Cols; first += strip.Groups.Cols {
		chunk := strip.Data[strip.Bytes(first):]
		group := first / rows.Groups.Cols
		copyStrided(scales, 1, rows.GroupScales[group:], groups, rows.Rows)
		ops.Encode(chunk, scales, strip.Groups.Scales)
		if strip.Groups.Zeros {
			copyStrided(chunk[strip.HeaderBytes()-stripRows:], 1, rows.GroupZeros[group:], groups, rows.Rows)
		}
		lines := chunk[strip.HeaderBytes():]
		for top := 0; top < rows.Rows; top += vector.PanelWidth {
			place, stride := strip.PanelInLine(top / vector.PanelWidth)
			elements := rows.Elements[top*rowBytes+strip.Lines(first):]
			for line := range strip.Lines(min(strip.Groups.Cols, rows.Cols-first)) {
				copyStrided(lines[line*stripRows+place:], stride, elements[line:], rowBytes, min(vector.PanelWidth, rows.Rows-top))
			}
		}
	}
}

// multiplyGrouped sets out to x times a strip. The weights are decoded once for all
// of x's rows, and to the same values for any number of them.
func (s *scratch) multiplyGrouped(out vector.Rows, x ops.Tensor, strip vector.Strip) {
	if x.Rows == 1 && strip.MultiplyRow(out.Data, row(x, 0)) {
		return
	}
	step := manyRowsCols
	if x.Rows <= 4*fewRows {
		step = fewRowsCols
	}
	step = max(1, step/strip.Groups.Cols) * strip.Groups.Cols
	room := resize(&s.expanded, step*stripRows)
	in := rowsOf(x)
	for first := 0; first < x.Cols; first += step {
		cols := min(step, x.Cols-first)
		panels := strip.Expand(room, cols)
		if first == 0 {
			vector.Multiply(out, in, x.Rows, &panels)
		} else {
			vector.MultiplyAdd(out, in.From(0, first), x.Rows, &panels)
		}
		strip.Data = strip.Data[strip.Bytes(cols):]
	}
}

// readGrouped sets out to one row of m, before any row scale.
func (s *scratch) readGrouped(out []float32, m matrix, r int) {
	strip := m.strip(r / stripRows)
	room := resize(&s.expanded, strip.Groups.Cols*stripRows)
	for first := 0; first < m.Cols; first += strip.Groups.Cols {
		cols := min(strip.Groups.Cols, m.Cols-first)
		strip.Expand(room, cols)
		copyStrided(out[first:], 1, room[r%stripRows:], stripRows, cols)
		strip.Data = strip.Data[strip.Bytes(cols):]
	}
}
