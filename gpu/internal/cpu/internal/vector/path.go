package vector

import "troupe/gpu/internal/ops"

// formats sizes arrays indexed by the format of a panel.
const formats = ops.FP8 + 1

// path is one instruction set's implementation of the inner loops. Its slice
// functions need a positive multiple of lanes elements.
type path struct {
	name string
	// tiles has, for each format and count of rows, the kernels to try in order.
	// The last one takes a single panel.
	tiles [formats][][]tile
	// strips is by the format of an element. It is empty for plain Go.
	strips map[ops.DType]stripKernels

	sumSquares  func(x []float32) float32
	maximum     func(x []float32) float32
	scale       func(out, x []float32, factor float32)
	scaleBy     func(out, x, gain []float32, factor float32)
	addScaled   func(out, x []float32, factor float32)
	rotate      func(u, w, cos, sin []float32)
	expSum      func(out, x []float32, shift float32) float32
	sigmoidGate func(out, gate, up []float32, linear, cubic float32)
	softCap     func(x []float32, limit float32)
}

// lanes is the number of float32 values in an AVX2 register.
const lanes = 8

// active is the path in use. Only tests change it.
var active = supported()[0]

// Name names the instruction set in use.
func Name() string { return active.name }
