// Rounds activations to e4m3 with a scale for each token, for Hopper's fp8 instructions.
// One block has one token, so its result depends on no other.
//
// Reference: roundToFP8 in selfcheck/products_fp8.go
// Check:     the FP8 cases of selfcheck/products*.go
// Benchmark: BenchmarkLayerProducts in kernelbench/product_test.go
#include "formats.cuh"
#include "operands.h"
#include "rows.cuh"

// A row whose values are all below this still gets a finite scale.
constexpr float LEAST_PEAK = 0x1p-100f;

// Sixteen is the bfloat16 inputs that make one chunk of e4m3, as [eight][pair].
struct alignas(16) Sixteen {
  uint32_t pairs[2][4];
};

// Inputs past the row's end are zero.
INLINE Sixteen load_sixteen(const QuantizeArguments& a, int chunk) {
  const uint4* const row = reinterpret_cast<const uint4*>(static_cast<const bf16*>(a.x) + int64_t(blockIdx.x) * a.x_stride);
  const uint4 low = 16 * chunk < a.inputs ? row[2 * chunk] : uint4{};
  const uint4 high = 16 * chunk + 8 < a.inputs ? row[2 * chunk + 1] : uint4{};
  return {{{low.x, low.y, low.z, low.w}, {high.x, high.y, high.z, high.w}}};
}

// Returns a pair of bfloat16 times factor, as two bytes of e4m3.
INLINE uint32_t round_pair(uint32_t pair, float factor) {
  const float2 values = __bfloat1622float2(pair_of(pair));
  return __nv_cvt_float2_to_fp8x2({values.x * factor, values.y * factor}, __NV_SATFINITE, __NV_E4M3);
}

// A chunk has its inputs in the order of the weights' chunks (formats.cuh).
INLINE uint4 round_sixteen(const Sixteen& x, float factor) {
  const auto word = [&](int t) { return round_pair(x.pairs[0][t], factor) | round_pair(x.pairs[1][t], factor) << 16; };
  return {word(0), word(1), word(2), word(3)};
}

KERNEL __launch_bounds__(1024) quantize_x(const QuantizeArguments a) {
  begin_overlapped();
  Sixteen x[QUANTIZE_CHUNKS];
#pragma unroll
  for (int i = 0; i < QUANTIZE_CHUNKS; i++) x[i] = load_sixteen(a, i * blockDim.x + threadIdx.x);
  Pair peaks = pair_of(0);
#pragma unroll
  for (int i = 0; i < 8 * QUANTIZE_CHUNKS; i++) peaks = __hmax2(peaks, __habs2(pair_of(x[i / 8].pairs[i / 4 % 2][i % 4])));
  const float peak = fmaxf(block_max(fmaxf(__low2float(peaks), __high2float(peaks)), 0.0f), LEAST_PEAK);
  if (threadIdx.x == 0) a.scales[blockIdx.x] = peak / FP8_MAX;

  const float factor = FP8_MAX / peak;
  const int chunks = ceil_div(a.inputs, 16);
  uint4* const row = static_cast<uint4*>(a.out) + int64_t(blockIdx.x) * chunks;
#pragma unroll
  for (int i = 0; i < QUANTIZE_CHUNKS; i++) {
    const int chunk = i * blockDim.x + threadIdx.x;
    if (chunk < chunks) row[chunk] = round_sixteen(x[i], factor);
  }
}
