// RMS norms, and the residual update with the norms on both sides of it. One
// block holds a row in registers, so each is read once.
//
// Reference: Norm and Add in gpu/internal/cpu/rowwise.go
// Check:     the Norm and Add cases of selfcheck/rows.go
// Benchmark: the profiles in gpu/speed_cuda_test.go
#include "norm.h"
#include "rows.cuh"

// Row is a thread's share of one row. Elements past the end mean nothing.
struct Row {
  Eight pieces[PIECES];

  static __device__ int column(int piece) { return 8 * (piece * blockDim.x + threadIdx.x); }

  // Every load is issued before any is awaited: one that lies past the end reads the row's start.
  template <class T> static __device__ Row load(const T *from, int cols) {
    Row row;
#pragma unroll
    for (int p = 0; p < PIECES; p++) row.pieces[p] = load8(from + (column(p) < cols ? column(p) : 0));
    return row;
  }

  template <class T> static __device__ void prefetch(const T *from, int cols) {
#pragma unroll
    for (int p = 0; p < PIECES; p++)
      if (column(p) < cols) asm volatile("prefetch.global.L2 [%0];" ::"l"(from + column(p)));
  }

  __device__ void store(bf16 *to, int cols) const {
#pragma unroll
    for (int p = 0; p < PIECES; p++)
      if (column(p) < cols) store8(to + column(p), pieces[p]);
  }

  __device__ float &operator[](int i) { return pieces[i / 8].at[i % 8]; }

  __device__ void normalize(int cols, float eps) {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < 8 * PIECES; i++) squares += column(i / 8) < cols ? (*this)[i] * (*this)[i] : 0;
    const float scale = rsqrtf(__fdividef(block_sum(squares), cols) + eps);
#pragma unroll
    for (int i = 0; i < 8 * PIECES; i++) (*this)[i] *= scale;
  }

  __device__ void multiply(Row &gain) {
#pragma unroll
    for (int i = 0; i < 8 * PIECES; i++) (*this)[i] *= gain[i];
  }

  // Adds y to a row of the residual stream, which is kept in bfloat16.
  __device__ void update(Row &y, float scale) {
#pragma unroll
    for (int i = 0; i < 8 * PIECES; i++) (*this)[i] = round_bf16(((*this)[i] + y[i]) * scale);
  }
};

KERNEL __launch_bounds__(MOST_NORM_THREADS) norm_rows(const NormArguments a) {
  release_next();
  Row gain = a.gain ? Row::load(a.gain, a.cols) : Row{};
  await_inputs();
  Row x = Row::load(a.x[blockIdx.x], a.cols);
  x.normalize(a.cols, a.eps);
  if (a.gain) x.multiply(gain);
  x.store(a.dst[blockIdx.x], a.cols);
}

// The gains are as large as the rows, so in a long batch a block keeps them for many.
// With 72 registers it shares a multiprocessor with any product.
KERNEL __maxnreg__(72) add_residual(const AddArguments a) {
  release_next();
  Row post_gain = a.post_gain ? Row::load(a.post_gain, a.cols) : Row{};
  Row next_gain = a.next_gain ? Row::load(a.next_gain, a.cols) : Row{};
  await_inputs();
  // One copy of the loop's body rounds alike for any number of rows.
#pragma unroll 1
  for (int row = blockIdx.x; row < a.rows; row += gridDim.x) {
    Row y = Row::load(a.y[row], a.cols), x = Row::load(a.x[row], a.cols);
    if (const int ahead = row + gridDim.x; ahead < a.rows) Row::prefetch(a.y[ahead], a.cols), Row::prefetch(a.x[ahead], a.cols);
    if (a.post_gain) {
      y.normalize(a.cols, a.eps);
      y.multiply(post_gain);
    }
    x.update(y, a.scale);
    x.store(a.x[row], a.cols);
    if (!a.next.base) continue;
    x.normalize(a.cols, a.eps);
    x.multiply(next_gain);
    x.store(a.next[row], a.cols);
  }
}

// The next two kernels have four gains, which are too many to keep. A block has one row, and
// loads each gain a step before its use. With 80 registers it fits beside a decoding product.

// add_forking is add_residual with an ops.Fork.
KERNEL __maxnreg__(80) add_forking(const ForkArguments f) {
  const AddArguments &a = f.add;
  release_next();
  Row post_gain = a.post_gain ? Row::load(a.post_gain, a.cols) : Row{};
  Row gain = Row::load(a.next_gain, a.cols);
  for (const float *later : f.gains) Row::prefetch(later, a.cols);
  await_inputs();
  Row y = Row::load(a.y[blockIdx.x], a.cols), x = Row::load(a.x[blockIdx.x], a.cols);
  if (a.post_gain) {
    y.normalize(a.cols, a.eps);
    y.multiply(post_gain);
  }
  x.update(y, a.scale);
  Row forks[] = {Row::load(f.gains[0], a.cols), Row::load(f.gains[1], a.cols)};
  x.store(a.x[blockIdx.x], a.cols);
  x.normalize(a.cols, a.eps);
#pragma unroll
  for (int i = 0; i < 2; i++) {
    forks[i].multiply(x);
    forks[i].store(f.outs[i][blockIdx.x], a.cols);
  }
  x.multiply(gain);
  x.store(a.next[blockIdx.x], a.cols);
}

// add_joining is add_residual with an ops.Join.
KERNEL __maxnreg__(80) add_joining(const JoinArguments j) {
  const AddArguments &a = j.add;
  release_next();
  Row y_gain = Row::load(j.y_gain, a.cols), z_gain = Row::load(j.z_gain, a.cols);
  Row::prefetch(a.post_gain, a.cols);
  if (a.next_gain) Row::prefetch(a.next_gain, a.cols);
  await_inputs();
  Row y = Row::load(a.y[blockIdx.x], a.cols), z = Row::load(j.z[blockIdx.x], a.cols);
  y.normalize(a.cols, a.eps);
  y.multiply(y_gain);
  Row x = Row::load(a.x[blockIdx.x], a.cols);
  z.normalize(a.cols, a.eps);
#pragma unroll
  for (int i = 0; i < 8 * PIECES; i++) y[i] += z[i] * z_gain[i];
  Row post_gain = Row::load(a.post_gain, a.cols);
  y.normalize(a.cols, a.eps);
  y.multiply(post_gain);
  x.update(y, a.scale);
  Row next_gain = a.next_gain ? Row::load(a.next_gain, a.cols) : Row{};
  x.store(a.x[blockIdx.x], a.cols);
  if (!a.next.base) return;
  x.normalize(a.cols, a.eps);
  x.multiply(next_gain);
  x.store(a.next[blockIdx.x], a.cols);
}
