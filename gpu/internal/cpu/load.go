package cpu

import (
	"fmt"
	"time"

	"troupe/gpu/internal/ops"
)

// Plan keeps every format as it is.
func (*store) Plan(m ops.Matrix) (ops.DType, int64, error) {
	if m.Rows <= 0 || m.Cols <= 0 || m.DType == ops.I32 {
		return 0, 0, fmt.Errorf("a weight cannot be %d x %d %s", m.Rows, m.Cols, m.DType)
	}
	if m.DType.Bits() == 4 && (m.Cols%2 != 0 || m.Groups.Cols%2 != 0) {
		return 0, 0, fmt.Errorf("on CPU a weight in %s must have an even width, but one is %d x %d; use another checkpoint of the model",
			m.FormatName(), m.Rows, m.Cols)
	}
	return m.DType, int64(packed(m).bytes()), nil
}

func (s *store) LoadQuantized(planned ops.Matrix, source ops.QuantizedSource) error {
	m := packed(planned)
	s.threads.For(m.strips(), time.Duration(stripRows*m.Cols), func(_, first, end int) {
		room := ops.NewQuantizedRows(planned, stripRows)
		for strip := first; strip < end; strip++ {
			top := strip * stripRows
			rows := room.RowRange(0, min(stripRows, m.Rows-top))
			source(rows, top)
			m.setStrip(strip, rows)
		}
	})
	return nil
}

// setStrip stores the rows of one strip.
func (m matrix) setStrip(strip int, rows ops.QuantizedRows) {
	if m.HasRowScales() {
		copy(m.scales()[strip*stripRows:], rows.RowScales)
	}
	if m.grouped() {
		packStrip(m.strip(strip), rows)
		return
	}
	for r := range rows.Rows {
		m.setRow(strip*stripRows+r, rows.RowRange(r, 1).Elements)
	}
}

func (s *store) Load(m ops.Matrix, parts []ops.Source) error {
	rows := 0
	for _, part := range parts {
		if part.Cols != m.Cols {
			return fmt.Errorf("a weight of %d columns has a part with %d", m.Cols, part.Cols)
		}
		rows += part.Rows
	}
	if rows != m.Rows {
		return fmt.Errorf("a weight of %d rows has parts with %d", m.Rows, rows)
	}
	s.fill(packed(m), func(r int, _ []float32) ([]byte, ops.DType) {
		part := 0
		for ; r >= parts[part].Rows; part++ {
			r -= parts[part].Rows
		}
		return parts[part].Row(r), parts[part].DType
	})
	return nil
}

func (s *store) Randomize(m ops.Matrix, seed uint64, bound float32) error {
	s.fill(packed(m), func(r int, values []float32) ([]byte, ops.DType) {
		for c := range values {
			values[c] = (2*ops.Uniform(seed, uint64(r*m.Cols+c)) - 1) * bound
		}
		return ops.BytesOf(values), ops.F32
	})
	return nil
}

// fill packs the rows that source returns, converting those in another format.
// source may build its row in values.
func (s *store) fill(m matrix, source func(r int, values []float32) ([]byte, ops.DType)) {
	s.threads.For(m.strips(), time.Duration(stripRows*m.Cols), func(_, first, end int) {
		values, converted := make([]float32, m.Cols), make([]byte, m.Cols*m.DType.Bytes())
		for r := first * stripRows; r < min(end*stripRows, m.Rows); r++ {
			elements, dtype := source(r, values)
			if dtype != m.DType {
				ops.Decode(values, elements, dtype)
				if elements = converted; m.DType == ops.FP8 {
					m.scales()[r] = ops.Quantize(converted, values)
				} else {
					ops.Encode(converted, values, m.DType)
				}
			}
			m.setRow(r, elements)
		}
	})
}
