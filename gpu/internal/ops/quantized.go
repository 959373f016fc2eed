package ops

import "math"

// QuantizedRows is consecutive rows of a quantized [Matrix] in host memory. Every
// checkpoint reaches a back end in this one form. Each slice is row-major and has no gaps.
type QuantizedRows struct {
	// Matrix gives the format, the width and the number of these rows.
	Matrix
	// Elements is [Rows, RowBytes()]. With four bits, an even column is the low half of its byte.
	Elements []byte
	// GroupScales is [Rows, RowGroups()].
	GroupScales []float32
	// GroupZeros is [Rows, RowGroups()] for integers, also where Groups.Zeros is false.
	// It is empty otherwise.
	GroupZeros []uint8
	// RowScales is [Rows] if the format has them, and is empty otherwise.
	RowScales []float32
}

// QuantizedSource fills dst with a matrix's rows from first on. Any goroutines may
// call it at once. It is fastest for runs of 64 rows or more.
type QuantizedSource func(dst QuantizedRows, first int)

// NewQuantizedRows returns room for some rows of m.
func NewQuantizedRows(m Matrix, rows int) QuantizedRows {
	m.Rows = rows
	q := QuantizedRows{Matrix: m, Elements: make([]byte, rows*m.RowBytes()), GroupScales: make([]float32, rows*m.RowGroups())}
	if m.DType.Integer() {
		q.GroupZeros = make([]uint8, rows*m.RowGroups())
	}
	if m.HasRowScales() {
		q.RowScales = make([]float32, rows)
	}
	return q
}

// RowRange returns count rows from first, in the same memory.
func (q QuantizedRows) RowRange(first, count int) QuantizedRows {
	q.Elements = rowRange(q.Elements, q.Rows, first, count)
	q.GroupScales = rowRange(q.GroupScales, q.Rows, first, count)
	q.GroupZeros = rowRange(q.GroupZeros, q.Rows, first, count)
	q.RowScales = rowRange(q.RowScales, q.Rows, first, count)
	q.Rows = count
	return q
}

func rowRange[T any](values []T, rows, first, count int) []T {
	width := len(values) / rows
	return values[first*width:][:count*width]
}

// Element returns the bits of one element.
func (q QuantizedRows) Element(row, col int) uint8 {
	if q.DType.Bits() == 8 {
		return q.Elements[row*q.Cols+col]
	}
	return q.Elements[row*q.RowBytes()+col/2] >> (col % 2 * 4) & 0xF
}

// Dequantize sets dst to the weights of one row. It defines what each format means.
func (q QuantizedRows) Dequantize(dst []float32, row int) {
	one := q.RowRange(row, 1)
	for col := range dst {
		var value float32
		switch element := one.Element(0, col); q.DType {
		case FP8:
			value = FromFP8(element)
		case FP4:
			value = FromFP4(element)
		default:
			value = float32(int(element) - int(one.GroupZeros[col/q.Groups.Cols]))
		}
		if q.Groups.Cols > 0 {
			value *= one.GroupScales[col/q.Groups.Cols]
		}
		if q.HasRowScales() {
			value *= one.RowScales[0]
		}
		dst[col] = value
	}
}

// FromFP4 widens an FP4.
func FromFP4(bits uint8) float32 {
	size := [8]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6}[bits&7]
	return math.Float32frombits(math.Float32bits(size) | uint32(bits&8)<<28)
}
