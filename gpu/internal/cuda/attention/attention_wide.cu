// Attention for many rows a sequence, which is bound by arithmetic: tiles of
// 128 pairs, or 64 at head sizes 72 and 512. kernels.go repeats these shapes.
//
// Reference: cpu/attention.go. Check: selfcheck/attention.go. Benchmark: kernelbench, BenchmarkPrefill.
#include "warp.cuh"

WARP_ATTENTION(attention_wide_64, 1, 64, 8, 1, false, PlainRing)
WARP_ATTENTION(attention_wide_72, 3, 72, 4, 1, false, PlainRing)
WARP_ATTENTION(attention_wide_128, 1, 128, 8, 1, false, PlainRing)
WARP_ATTENTION(attention_wide_64_fp8, 1, 64, 8, 1, true, WideningRing)
WARP_ATTENTION(attention_wide_128_fp8, 1, 128, 8, 1, true, WideningRing)

// Hopper has attention_hopper.cu for these.
#if __CUDA_ARCH__ < 900
WARP_ATTENTION(attention_wide_256, 1, 256, 8, 1, false, PlainRing)
WARP_ATTENTION(attention_wide_512, 1, 512, 4, 2, false, PlainRing)
WARP_ATTENTION(attention_wide_256_fp8, 1, 256, 8, 1, true, WideningRing)
WARP_ATTENTION(attention_wide_512_fp8, 1, 512, 4, 2, true, WideningRing)
#endif
