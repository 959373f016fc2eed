//go:build !cuda

package gpu_test

import (
	"troupe/gpu"
	"troupe/messages"
)

// compute is the format in which this build's back end is tested.
const compute = messages.Float32

// hasFP8Arithmetic reports whether the back end rounds activations to fp8 for fp8 weights.
func hasFP8Arithmetic() bool { return false }

func backend() gpu.Backend { return gpu.CPU() }
