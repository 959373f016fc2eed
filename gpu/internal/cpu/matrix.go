package cpu

import (
	"troupe/gpu/internal/cpu/internal/vector"
	"troupe/gpu/internal/ops"
)

const (
	// stripPanels is how many panels are multiplied together, which makes a strip
	// of stripRows of a matrix's rows.
	stripPanels = stripRows / vector.PanelWidth
	stripRows   = vector.StripWidth
	// deepestBlock bounds the columns that are multiplied at once, so that a block
	// and the next stay in a core's L2 cache, and the inputs of one tile in L1.
	deepestBlock = 768
)

// matrix is a weight as it lies in memory: the first panel of every strip, then
// the second of every strip, and so on. A product therefore reads four long
// runs side by side, which one core of an EPYC Milan does at 27 GB/s, against
// 16 for a single run. The last strip is padded with zeros. Row scales follow.
//
// A matrix with groups is instead one [vector.Strip] after another: see grouped.go.
type matrix struct {
	ops.Matrix
	// depth is the number of columns in every block but the last.
	depth int
}

func packed(m ops.Matrix) matrix {
	return matrix{m, ceilDiv(m.Cols, ceilDiv(m.Cols, deepestBlock))}
}

func (m matrix) strips() int { return ceilDiv(m.Rows, stripRows) }

func (m matrix) stripBytes() int {
	if m.grouped() {
		format := m.stripFormat()
		return format.Bytes(m.Cols)
	}
	return stripRows * m.RowBytes()
}

func (m matrix) bytes() int {
	if m.HasRowScales() {
		return m.strips() * (m.stripBytes() + stripRows*ops.F32.Bytes())
	}
	return m.strips() * m.stripBytes()
}

// scales returns the factor of each row, padding included.
func (m matrix) scales() []float32 {
	return at[float32](m.Addr+ops.Addr(m.strips()*m.stripBytes()), m.strips()*stripRows)
}

// block returns the block of a strip that starts at column.
func (m matrix) block(strip, column int) vector.Panels {
	line, depth := vector.PanelWidth*m.DType.Bytes(), min(m.depth, m.Cols-column)
	return vector.Panels{
		Format: m.DType, Data: at[byte](m.Addr, m.strips()*m.stripBytes())[(strip*m.Cols+column)*line:],
		Count: stripPanels, Depth: depth, LineBytes: line, PanelBytes: m.strips() * m.Cols * line,
	}
}

// setRow stores row r, given as consecutive elements.
func (m matrix) setRow(r int, elements []byte) {
	copyElements(m.row(r), vector.PanelWidth, elements, 1, m.Cols, m.DType)
}

// getRow is the reverse of setRow.
func (m matrix) getRow(r int, elements []byte) {
	copyElements(elements, 1, m.row(r), vector.PanelWidth, m.Cols, m.DType)
}

// row returns the memory from row r's first element on.
func (m matrix) row(r int) []byte {
	strip, slot := m.block(r/stripRows, 0), vector.Slot(m.DType, r%vector.PanelWidth)
	return strip.Data[r%stripRows/vector.PanelWidth*strip.PanelBytes+slot*m.DType.Bytes():]
}

// copyElements copies count elements that lie the given numbers of elements apart.
func copyElements(dst []byte, dstStride int, src []byte, srcStride, count int, dtype ops.DType) {
	switch dtype.Bytes() {
	case 1:
		copyStrided(dst, dstStride, src, srcStride, count)
	case 2:
		copyStrided(ops.SliceOf[[2]byte](dst), dstStride, ops.SliceOf[[2]byte](src), srcStride, count)
	default:
		copyStrided(ops.SliceOf[[4]byte](dst), dstStride, ops.SliceOf[[4]byte](src), srcStride, count)
	}
}

func copyStrided[T any](dst []T, dstStride int, src []T, srcStride, count int) {
	for i := range count {
		dst[i*dstStride] = src[i*srcStride]
	}
}
