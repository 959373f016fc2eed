package cpu

import (
	"fmt"
	"time"

	"troupe/gpu/internal/ops"
)

// Plan keeps every format as it is.
func (*store) Plan(m ops.Matrix) (ops.DType, int64, error) {
	if m.Rows <= 0 || m.Cols <= 0 || m.DType > ops.FP8 {
		return 0, 0, fmt.Errorf("a weight cannot be %d x %d %s", m.Rows, m.Cols, m.DType)
	}
	if m.Groups.Cols > 0 {
		return 0, 0, fmt.Errorf("the CPU back end lacks weights in %s", m.FormatName())
	}
	return m.DType, int64(packed(m).bytes()), nil
}

func (*store) LoadQuantized(m ops.Matrix, _ ops.QuantizedSource) error {
	return fmt.Errorf("the CPU back end cannot load weights that are stored as %s", m.FormatName())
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
