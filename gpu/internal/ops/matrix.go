package ops

import "fmt"

// Use says which ops read a Matrix, so that a back end can pack it for them.
type Use uint8

// The uses.
const (
	// ForLinear is read by Linear.
	ForLinear Use = iota
	// ForGated is read by GatedLinear: the gate's rows, then as many of up.
	ForGated
	// ForTable is read by Embed, and by Linear when it is also the output head.
	ForTable
	// ForExperts is read by Experts.
	ForExperts
)

// Matrix is a weight of [Rows, Cols] = [out, in]. How it lies in memory is the
// back end's affair: see Store.Plan.
//
// Every checkpoint is read into one of these formats:
//
//	DType           Groups   a weight is
//	F32, BF16, F16  none     its element
//	FP8             none     its element × the row's scale
//	FP8             some     its element × the group's scale
//	U4, U8          some     (its element − the group's zero) × the group's scale
//	FP4             some     its element × the group's scale × the row's scale
//
// A row's scale is a float32. A scale may have either sign.
//
// A back end applies a format's scales at the same point for any number of rows of
// x. The CPU computes in float32. CUDA rounds each weight to BF16 with its group's
// scale, and applies a row's scale to the finished sum. Only for FP8 without groups, and
// only on Hopper, are activations quantized: each row to FP8, with a scale of its own.
type Matrix struct {
	// Addr is where the elements start. Any scales and zeros follow them.
	Addr       Addr
	Rows, Cols int
	// DType is the format of an element.
	DType DType
	// Groups is zero in a matrix that has none.
	Groups Groups
	Use    Use
}

// Groups says how the columns of each row share scales.
type Groups struct {
	// Cols is the width of a group. A row's last group may be narrower. Integers with
	// one scale for each row have one group, as wide as the matrix.
	Cols int
	// Scales is a format that holds every group's scale exactly: FP8 in an FP4
	// matrix, and otherwise BF16, F16 or F32.
	Scales DType
	// Zeros gives each group of integers a zero of its own, in the range of an
	// element. Without it every zero is [DType.MiddleZero].
	Zeros bool
}

// Quantized reports whether m has scales.
func (m Matrix) Quantized() bool { return m.DType.Bits() <= 8 }

// HasRowScales reports whether each row of m has a scale.
func (m Matrix) HasRowScales() bool {
	return m.DType == FP4 || m.DType == FP8 && m.Groups.Cols == 0
}

// RowGroups returns the number of groups in a row.
func (m Matrix) RowGroups() int {
	if m.Groups.Cols == 0 {
		return 0
	}
	return (m.Cols + m.Groups.Cols - 1) / m.Groups.Cols
}

// RowBytes returns the size of a row's elements, without scales or zeros.
func (m Matrix) RowBytes() int { return (m.Cols*m.DType.Bits() + 7) / 8 }

// Bytes returns the size of m with its scales and zeros, and with no padding.
func (m Matrix) Bytes() int64 {
	rowBytes := m.RowBytes() + m.RowGroups()*m.Groups.Scales.Bytes()
	if m.Groups.Zeros {
		rowBytes += m.RowGroups()
	}
	if m.HasRowScales() {
		rowBytes += F32.Bytes()
	}
	return int64(m.Rows) * int64(rowBytes)
}

// FormatName describes m's format for a message, as in "asymmetric int4 in groups of 32".
func (m Matrix) FormatName() string {
	name := [...]string{F32: "float32", BF16: "bfloat16", F16: "float16", FP8: "fp8", U4: "int4", U8: "int8", FP4: "nvfp4"}[m.DType]
	if m.Groups.Zeros {
		name = "asymmetric " + name
	}
	switch {
	case !m.Quantized():
		return name
	case m.RowGroups() <= 1:
		return name + " by channel"
	}
	return fmt.Sprintf("%s in groups of %d", name, m.Groups.Cols)
}
