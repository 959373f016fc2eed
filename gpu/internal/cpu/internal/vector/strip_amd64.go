package vector

import "troupe/gpu/internal/ops"

// avx2Strips lists the kernels of strip_avx2_amd64.s.
var avx2Strips = map[ops.DType]stripKernels{
	ops.U4:  {avx2ExpandU4, avx2MultiplyU4},
	ops.FP4: {avx2ExpandFP4, avx2MultiplyFP4},
	ops.U8:  {avx2ExpandU8, avx2MultiplyU8},
	ops.FP8: {avx2ExpandFP8, avx2MultiplyFP8},
}

func avx2ExpandU4(args stripArgs)
func avx2MultiplyU4(args stripArgs)
func avx2ExpandFP4(args stripArgs)
func avx2MultiplyFP4(args stripArgs)
func avx2ExpandU8(args stripArgs)
func avx2MultiplyU8(args stripArgs)
func avx2ExpandFP8(args stripArgs)
func avx2MultiplyFP8(args stripArgs)

// avx512Strips lists the kernels of strip_avx512_amd64.s.
var avx512Strips = map[ops.DType]stripKernels{
	ops.U4:  {avx512ExpandU4, avx512MultiplyU4},
	ops.FP4: {avx512ExpandFP4, avx512MultiplyFP4},
	ops.U8:  {avx512ExpandU8, avx512MultiplyU8},
	ops.FP8: {avx512ExpandFP8, avx512MultiplyFP8},
}

func avx512ExpandU4(args stripArgs)
func avx512MultiplyU4(args stripArgs)
func avx512ExpandFP4(args stripArgs)
func avx512MultiplyFP4(args stripArgs)
func avx512ExpandU8(args stripArgs)
func avx512MultiplyU8(args stripArgs)
func avx512ExpandFP8(args stripArgs)
func avx512MultiplyFP8(args stripArgs)
