package ops

import (
	"fmt"
	"unsafe"
)

// Addr is an address in a back end's memory. On CPU it points into a mapping
// that Go's collector does not manage.
type Addr uintptr

// Alignment is the least alignment of weights and of what an Arena hands out.
const Alignment = 256

// DType is the format of one element.
type DType uint8

// The formats.
const (
	F32 DType = iota
	BF16
	// F16 occurs only in weights.
	F16
	// FP8 is e4m3 with no infinities. Conversion rounds to nearest even and
	// saturates at FP8Max.
	FP8
	I32
	// U4 and U8 are unsigned integers, and FP4 is e2m1. They occur only in a Matrix.
	U4
	U8
	FP4
)

// FP8Max is the largest FP8 value.
const FP8Max = 448

// Bits returns the size of one element.
func (d DType) Bits() int { return [...]int{32, 16, 16, 8, 32, 4, 8, 4}[d] }

// Bytes returns the size of one element of eight bits or more.
func (d DType) Bytes() int { return d.Bits() / 8 }

// Integer reports whether d is one of a Matrix's integer formats.
func (d DType) Integer() bool { return d == U4 || d == U8 }

// MiddleZero returns the zero of symmetric integers: 8 for U4 and 128 for U8.
func (d DType) MiddleZero() uint8 { return 1 << (d.Bits() - 1) }

func (d DType) String() string {
	return [...]string{"F32", "BF16", "F16", "FP8", "I32", "U4", "U8", "FP4"}[d]
}

// Tensor is a view of Rows x Cols elements. The zero Tensor stands for an
// optional argument that is left out. A vector has one row; a list with one
// entry for each token or sequence has one column.
type Tensor struct {
	Addr       Addr
	Rows, Cols int
	// Stride is the distance between rows, in elements.
	Stride int
	DType  DType
}

// Dense returns a tensor whose rows abut.
func Dense(addr Addr, rows, cols int, dtype DType) Tensor {
	return Tensor{Addr: addr, Rows: rows, Cols: cols, Stride: cols, DType: dtype}
}

// Given reports whether t is more than a left-out argument.
func (t Tensor) Given() bool { return t.Cols > 0 }

// Bytes returns the size of t's elements, without gaps between rows.
func (t Tensor) Bytes() int { return t.Rows * t.Cols * t.DType.Bytes() }

// RowRange returns count rows from first.
func (t Tensor) RowRange(first, count int) Tensor {
	t.Addr += Addr(first * t.Stride * t.DType.Bytes())
	t.Rows = count
	return t
}

// ColRange returns count columns from first.
func (t Tensor) ColRange(first, count int) Tensor {
	t.Addr += Addr(first * t.DType.Bytes())
	t.Cols = count
	return t
}

// Reshape cuts a dense tensor into rows of cols elements.
func (t Tensor) Reshape(cols int) Tensor {
	if t.Stride != t.Cols || t.Rows*t.Cols%cols != 0 {
		panic(fmt.Sprintf("ops: %+v has no rows of %d", t, cols))
	}
	return Dense(t.Addr, t.Rows*t.Cols/cols, cols, t.DType)
}

// BytesOf returns the memory of values, which must hold no pointers.
func BytesOf[T any](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}

// SliceOf returns data, which must be aligned for T, as values of T.
func SliceOf[T any](data []byte) []T {
	var one T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(one)))
}
