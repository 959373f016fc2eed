// Rows of bfloat16, read and written eight elements at a time, and the
// small functions that the row kernels share.
#pragma once

#include "common.cuh"
#include "rows.h"

struct Eight {
  float at[8];
};

// begin_overlapped starts a kernel that has nothing to do before its inputs exist.
__device__ __forceinline__ void begin_overlapped() {
  release_next();
  await_inputs();
}

__device__ __forceinline__ Eight load8(const bf16 *from) {
  const uint4 raw = *reinterpret_cast<const uint4 *>(from);
  const unsigned words[] = {raw.x, raw.y, raw.z, raw.w};
  Eight x;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    x.at[2 * i] = __uint_as_float(words[i] << 16);
    x.at[2 * i + 1] = __uint_as_float(words[i] & 0xffff0000u);
  }
  return x;
}

__device__ __forceinline__ Eight load8(const float *from) {
  const float4 low = *reinterpret_cast<const float4 *>(from), high = *reinterpret_cast<const float4 *>(from + 4);
  return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

__device__ __forceinline__ uint4 pack8(const Eight &x) {
  unsigned words[4];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(x.at[2 * i], x.at[2 * i + 1]);
    words[i] = *reinterpret_cast<const unsigned *>(&pair);
  }
  return {words[0], words[1], words[2], words[3]};
}

__device__ __forceinline__ void store8(bf16 *to, const Eight &x) { *reinterpret_cast<uint4 *>(to) = pack8(x); }

// block_reduce combines one value from each thread, in a fixed order, and gives
// every thread the result. Blocks are whole warps.
template <class T, class Combine> __device__ T block_reduce(T x, T identity, Combine combine) {
  __shared__ T partial[32];
  for (int lanes = 16; lanes > 0; lanes /= 2) x = combine(x, __shfl_xor_sync(ALL_LANES, x, lanes));
  __syncthreads();
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = x;
  __syncthreads();
  x = threadIdx.x % 32 < blockDim.x / 32 ? partial[threadIdx.x % 32] : identity;
  for (int lanes = 16; lanes > 0; lanes /= 2) x = combine(x, __shfl_xor_sync(ALL_LANES, x, lanes));
  return x;
}

template <class T> __device__ T block_sum(T x) {
  return block_reduce(x, T(0), [](T a, T b) { return a + b; });
}

template <class T> __device__ T block_max(T x, T least) {
  return block_reduce(x, least, [](T a, T b) { return a > b ? a : b; });
}

// uniform is ops.Uniform.
__device__ __forceinline__ float uniform(uint64_t key, uint64_t index) {
  uint64_t x = key + (index + 1) * 0x9E3779B97F4A7C15ull;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ull;
  x = (x ^ x >> 27) * 0x94D049BB133111EBull;
  return (float(unsigned((x ^ x >> 31) >> 41)) + 0.5f) * 0x1p-23f;
}

// ordered maps a float that is not NaN to an integer of the same rank.
__device__ __forceinline__ unsigned ordered(float x) {
  const unsigned bits = __float_as_uint(x + 0.0f); // -0 becomes +0
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

__device__ __forceinline__ float unordered(unsigned key) { return __uint_as_float(key >> 31 ? key & 0x7fffffffu : ~key); }

// ranked orders by value, and on a tie puts the lower index above.
using Ranked = unsigned long long;
constexpr int INDEX_BITS = 24;
constexpr unsigned INDEX_MASK = (1u << INDEX_BITS) - 1;

__device__ __forceinline__ Ranked ranked(float x, int index) { return Ranked(ordered(x)) << INDEX_BITS | (INDEX_MASK - index); }

__device__ __forceinline__ int index_of(Ranked key) { return INDEX_MASK - (unsigned(key) & INDEX_MASK); }
