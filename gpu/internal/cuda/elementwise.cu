// Kernels in which a thread makes eight elements of one row, or copies a piece
// of one. Rows run along the grid's x, and columns along its y.
//
// Reference: rowwise.go and vision.go in gpu/internal/cpu
// Check:     the Embed, Gate, Clamp, Pool, Copy and Gather cases of selfcheck
// Benchmark: the profile of Benchmark31B in gpu/speed_cuda_test.go
#include "elementwise.h"
#include "product/activation.cuh"
#include "rows.cuh"

__device__ __forceinline__ int piece() { return blockIdx.y * blockDim.x + threadIdx.x; }

KERNEL embed(const EmbedArguments a) {
  begin_overlapped();
  const int col = 8 * piece();
  if (col >= a.cols) return;
  const int64_t row = int64_t(a.ids[blockIdx.x * a.id_stride]) - a.first_id;
  Eight x{};
  if (row >= 0 && row < a.table_rows) {
    x = load8(static_cast<const bf16 *>(a.table) + row * a.cols + col);
    for (float &value : x.at) value *= a.scale;
  }
  store8(a.dst[blockIdx.x] + col, x);
}

KERNEL gate(const GateArguments a) {
  begin_overlapped();
  const int col = 8 * piece();
  if (col >= a.cols) return;
  Eight x = load8(a.gate[blockIdx.x] + col);
  const Eight up = load8(a.up[blockIdx.x] + col);
#pragma unroll
  for (int i = 0; i < 8; i++) x.at[i] = apply_gate(x.at[i], up.at[i], a.activation);
  store8(a.dst[blockIdx.x] + col, x);
}

KERNEL clamp(const ClampArguments a) {
  begin_overlapped();
  const int col = 8 * piece();
  if (col >= a.cols) return;
  Eight x = load8(a.x[blockIdx.x] + col);
  for (float &value : x.at) value = value < a.low ? a.low : value > a.high ? a.high : value; // NaN stays
  store8(a.dst[blockIdx.x] + col, x);
}

KERNEL pool(const PoolArguments a) {
  begin_overlapped();
  const int col = 8 * piece(), across = a.width / a.side;
  if (col >= a.cols) return;
  const int corner = blockIdx.x / across * a.side * a.width + blockIdx.x % across * a.side;
  Eight sum{};
  for (int patch = 0; patch < a.side * a.side; patch++) {
    const Eight x = load8(a.in[corner + patch / a.side * a.width + patch % a.side] + col);
#pragma unroll
    for (int i = 0; i < 8; i++) sum.at[i] += x.at[i];
  }
#pragma unroll
  for (int i = 0; i < 8; i++) {
    sum.at[i] = sum.at[i] / (a.side * a.side) * a.scale;
    if (a.bias) sum.at[i] = (sum.at[i] - a.bias[col + i]) * a.gain[col + i];
  }
  store8(a.out[blockIdx.x] + col, sum);
}

KERNEL copy_rows(const CopyArguments a) {
  begin_overlapped();
  if (piece() >= a.pieces) return;
  const int64_t row = a.rows ? a.rows[blockIdx.x * a.rows_stride] : blockIdx.x;
  char *dst = a.dst + blockIdx.x * a.dst_stride;
  const char *src = a.src + row * a.src_stride;
  if (a.piece_bytes == 16) reinterpret_cast<uint4 *>(dst)[piece()] = reinterpret_cast<const uint4 *>(src)[piece()];
  else if (a.piece_bytes == 4) reinterpret_cast<int *>(dst)[piece()] = reinterpret_cast<const int *>(src)[piece()];
  else dst[piece()] = src[piece()];
}
