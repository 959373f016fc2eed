// Attention for a few rows a sequence, which is bound by memory: tiles of 16
// pairs. kernels.go repeats these shapes.
//
// Reference: cpu/attention.go. Check: selfcheck/attention.go. Benchmark: kernelbench, BenchmarkDecode.
#include "warp.cuh"

WARP_ATTENTION(attention_narrow_64, 2, 64, 1, 2, false, PlainRing)
WARP_ATTENTION(attention_narrow_128, 2, 128, 1, 4, false, PlainRing)
WARP_ATTENTION(attention_narrow_256, 2, 256, 1, 4, false, PlainRing)
WARP_ATTENTION(attention_narrow_512, 2, 512, 1, 4, false, PlainRing)
WARP_ATTENTION(attention_narrow_64_fp8, 2, 64, 1, 2, true, PlainRing)
WARP_ATTENTION(attention_narrow_128_fp8, 2, 128, 1, 4, true, PlainRing)
WARP_ATTENTION(attention_narrow_256_fp8, 2, 256, 1, 4, true, PlainRing)
WARP_ATTENTION(attention_narrow_256_fp8_crowded, 3, 256, 1, 4, true, PlainRing)
WARP_ATTENTION(attention_narrow_512_fp8, 2, 512, 1, 4, true, PlainRing)

// For so little work that a block has its multiprocessor to itself.
WARP_ATTENTION(attention_narrow_256_lone, 1, 256, 1, 4, false, SpecializedRing)
WARP_ATTENTION(attention_narrow_256_fp8_lone, 1, 256, 1, 4, true, SpecializedRing)
WARP_ATTENTION(attention_narrow_512_lone, 1, 512, 1, 4, false, SpecializedRing)
