// Turns rows of a checkpoint's numbers, or random ones, into bfloat16 or fp8. One block has one row.
//
// Reference: ops.Encode and ops.Quantize
// Check:     the Randomize and Linear cases of selfcheck
// Benchmark: none; the bus is far slower
#include "rows.cuh"
#include "weights.h"

enum Format { F32, BF16, F16 }; // as ops.DType

__device__ __forceinline__ int64_t place_of(const ConvertArguments &a, int col) { return int64_t(blockIdx.x) * a.cols + col; }

__device__ __forceinline__ float value_at(const ConvertArguments &a, int col) {
  const int64_t at = place_of(a, col);
  if (!a.source) return (2 * uniform(a.seed, at + int64_t(a.first_row) * a.cols) - 1) * a.bound;
  if (a.source_format == F32) return static_cast<const float *>(a.source)[at];
  return a.source_format == BF16 ? float(static_cast<const bf16 *>(a.source)[at]) : float(static_cast<const __half *>(a.source)[at]);
}

KERNEL convert_to_bf16(const ConvertArguments a) {
  for (int col = threadIdx.x; col < a.cols; col += blockDim.x) static_cast<bf16 *>(a.elements)[place_of(a, col)] = bf16(value_at(a, col));
}

KERNEL convert_to_fp8(const ConvertArguments a) {
  float largest = 0;
  for (int col = threadIdx.x; col < a.cols; col += blockDim.x) largest = fmaxf(largest, fabsf(value_at(a, col)));
  float scale = block_max(largest, 0.0f) / FP8_MAX;
  if (scale == 0) scale = 1;
  if (threadIdx.x == 0) a.row_scales[blockIdx.x] = scale;
  for (int col = threadIdx.x; col < a.cols; col += blockDim.x) static_cast<fp8 *>(a.elements)[place_of(a, col)] = fp8(value_at(a, col) / scale);
}
