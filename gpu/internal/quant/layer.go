package quant

import (
	"encoding/binary"
	"fmt"
	"math"

	"troupe/gpu/internal/checkpoint"
	"troupe/gpu/internal/ops"
)

// Layer is one module's quantized weight in a checkpoint. It reads the checkpoint's
// memory map, so it lasts until that is closed.
type Layer struct {
	// Tensors has the names of the tensors that make it, that of its elements first.
	Tensors []string

	scheme
	// module is the one that was opened.
	module Module
	// elements fills dst's elements from a row and a column on.
	elements func(dst ops.QuantizedRows, firstRow, firstCol int)
	// scales has one for each group of each block of rows.
	scales checkpoint.Tensor
	// transposedScales says that they lie as [groups, rows].
	transposedScales bool
	// zero returns the zero of a row's group. It is nil unless the integers are asymmetric.
	zero func(row, group int) uint8
	// globalScale returns the factor of a whole FP4 weight.
	globalScale func() float32
	// checks compare the content of tensors with the config.
	checks []func() error
}

// Stored reports whether a checkpoint has m in some other form than a plain weight.
func Stored(weights *checkpoint.Checkpoint, m Module) bool {
	if weights.Has(m.Weight) {
		return !weights.IsFloat(m.Weight)
	}
	return weights.Has(m.Weight+"_packed") || weights.Has(m.Path()+".qweight")
}

// Open finds the tensors of a module that is [Stored] quantized. It reads none of them.
func (c *Config) Open(weights *checkpoint.Checkpoint, m Module) (*Layer, error) {
	s, err := c.choose(m)
	if err != nil {
		return nil, err
	}
	if s == nil {
		return nil, fmt.Errorf("the checkpoint has %s quantized, but %s leaves that module plain; they must come from one checkpoint",
			m.Path(), c.path)
	}
	l := &Layer{scheme: *s, module: m}
	f := &finder{Module: m, weights: weights}
	s.read(f, l)
	if !m.Biased {
		f.expectZeros(l, m.Path()+".bias")
	}
	l.Tensors = f.found
	return l, f.err
}

// Verify reads the tensors that only repeat the config, and fails if one contradicts it.
func (l *Layer) Verify() error {
	for _, check := range l.checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// groups returns the number of scales along a row.
func (l *Layer) groups() int { return parts(l.module.Cols, l.groupCols) }

// blocks returns the number of scales along a column.
func (l *Layer) blocks() int { return parts(l.module.Rows, l.blockRows) }

// parts returns how many parts of a size, which may be all, cover total.
func parts(total, size int) int { return partOf(total-1, size) + 1 }

// partOf returns which part of a size, which may be all, has an index.
func partOf(index, size int) int {
	if size == all {
		return 0
	}
	return index / size
}

// cutCols divides the columns at which ranks can cut a quantized weight, since a word
// holds up to eight elements.
const cutCols = 8

// Format returns the format in memory of some columns. It has no rows.
func (l *Layer) Format(cols Span) (ops.Matrix, error) {
	scales := ops.BF16 // It holds every power of two.
	switch l.scales.DType {
	case "F32":
		scales = ops.F32
	case "F16":
		scales = ops.F16
	case "F8_E4M3":
		scales = ops.FP8
	}
	return l.format(l.module, cols, scales)
}

// format gives a rank whose columns begin or end inside a group narrower groups, which
// repeat that group's scale. The weights stay the same.
func (s *scheme) format(m Module, cols Span, scales ops.DType) (ops.Matrix, error) {
	cut := cols.Count < m.Cols
	if cut && cols.Count%cutCols != 0 {
		return ops.Matrix{}, fmt.Errorf("each rank would get %d columns of the quantized %s, which is no multiple of %d; "+
			"lower --tensor-parallel-size", cols.Count, m.Path(), cutCols)
	}
	format := ops.Matrix{Cols: cols.Count, DType: s.dtype, Groups: ops.Groups{Cols: s.groupCols, Scales: scales, Zeros: s.zeros}}
	switch {
	case s.dtype == ops.FP8 && s.groupCols == all:
		format.Groups = ops.Groups{}
	case s.groupCols == all:
		format.Groups.Cols = cols.Count
	case cut:
		format.Groups.Cols = gcd(s.groupCols, cols.Count)
	}
	return format, nil
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Read fills dst with the block that begins at a row and a column. dst has the
// [Layer.Format] of its columns. Any goroutines may call it at once.
func (l *Layer) Read(dst ops.QuantizedRows, firstRow, firstCol int) {
	l.elements(dst, firstRow, firstCol)
	groups := dst.RowGroups()
	for g := range groups {
		stored := partOf(firstCol+g*dst.Groups.Cols, l.groupCols)
		l.readScales(dst.GroupScales[g:], groups, Span{firstRow, dst.Rows}, stored)
		if dst.DType.Integer() {
			l.readZeros(dst.GroupZeros[g:], groups, Span{firstRow, dst.Rows}, stored)
		}
	}
	switch {
	case dst.DType == ops.FP4:
		for r := range dst.RowScales {
			dst.RowScales[r] = l.globalScale()
		}
	case dst.HasRowScales():
		l.readScales(dst.RowScales, 1, Span{firstRow, dst.Rows}, 0)
	}
}

// readScales writes one group's scale for each of some rows to dst, stride apart.
func (l *Layer) readScales(dst []float32, stride int, rows Span, group int) {
	blockStride, groupStride := l.groups(), 1
	if l.transposedScales {
		blockStride, groupStride = 1, l.blocks()
	}
	for r := range rows.Count {
		dst[r*stride] = number(&l.scales, partOf(rows.First+r, l.blockRows)*blockStride+group*groupStride)
	}
}

// readZeros is readScales for zeros.
func (l *Layer) readZeros(dst []uint8, stride int, rows Span, group int) {
	for r := range rows.Count {
		if l.zero == nil {
			dst[r*stride] = l.dtype.MiddleZero()
		} else {
			dst[r*stride] = l.zero(rows.First+r, group)
		}
	}
}

// number returns one element of a tensor of scales.
func number(t *checkpoint.Tensor, index int) float32 {
	switch t.DType {
	case "BF16":
		return ops.FromBF16(binary.LittleEndian.Uint16(t.Data[2*index:]))
	case "F16":
		return ops.FromF16(binary.LittleEndian.Uint16(t.Data[2*index:]))
	case "F32":
		return math.Float32frombits(word(t.Data, index))
	case "F8_E4M3":
		return ops.FromFP8(t.Data[index])
	}
	const exponentBias = 127
	return float32(math.Ldexp(1, int(t.Data[index])-exponentBias))
}

// word returns one element of a tensor of 32-bit words.
func word(data []byte, index int) uint32 { return binary.LittleEndian.Uint32(data[4*index:]) }

// perWord returns how many elements fill a 32-bit word.
func perWord(dtype ops.DType) int { return 32 / dtype.Bits() }

// field returns the element at a place in a word, counted from the lowest bits.
func field(packed uint32, place int, dtype ops.DType) uint8 {
	return uint8(packed >> (place * dtype.Bits()) & (1<<dtype.Bits() - 1))
}

// rowMajor reads elements that lie as in [ops.QuantizedRows], in rows of rowBytes.
func rowMajor(data []byte, rowBytes int) func(dst ops.QuantizedRows, firstRow, firstCol int) {
	return func(dst ops.QuantizedRows, firstRow, firstCol int) {
		width := dst.RowBytes()
		for r := range dst.Rows {
			copy(dst.Elements[r*width:][:width], data[(firstRow+r)*rowBytes+firstCol*dst.DType.Bits()/8:])
		}
	}
}
