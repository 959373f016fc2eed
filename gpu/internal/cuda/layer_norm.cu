// The norm that subtracts the mean. One block has one row, and reads it three times:
// only an image's patches take this path.
//
// Reference: LayerNorm in gpu/internal/cpu/vision.go
// Check:     the LayerNorm case of selfcheck
#include "layer_norm.h"
#include "rows.cuh"

KERNEL layer_norm(const LayerNormArguments a) {
  begin_overlapped();
  const bf16 *in = a.in[blockIdx.x];
  const auto value = [&](int col) { return float(in[col]) + (a.in_bias ? a.in_bias[col] : 0.0f); };
  float sum = 0;
  for (int col = threadIdx.x; col < a.cols; col += blockDim.x) sum += value(col);
  const float mean = block_sum(sum) / a.cols;
  float squares = 0;
  for (int col = threadIdx.x; col < a.cols; col += blockDim.x) squares += (value(col) - mean) * (value(col) - mean);
  const float scale = rsqrtf(block_sum(squares) / a.cols + a.eps);
  for (int col = threadIdx.x; col < a.cols; col += blockDim.x) {
    a.out[blockIdx.x][col] = bf16((value(col) - mean) * scale * a.gain[col] + a.bias[col]);
  }
}
