// The instructions that tensor-core kernels are built from. All need only sm_80.
//
// A fragment is a warp's share of a matrix. Lane 4g+t holds rows g and g+8 of a
// 16x16 A or a 16x8 result, and column g of a 16x8 B.
#pragma once

#include "common.cuh"

#define INLINE __device__ __forceinline__

// The unit of an asynchronous copy and of a row of ldmatrix, in bytes.
constexpr int CHUNK = 16;
// The deepest ring of copies that await_copies can count.
constexpr int MAX_STAGES = 8;

__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

INLINE uint32_t shared_address(const void* p) { return static_cast<uint32_t>(__cvta_generic_to_shared(p)); }

// Cache policies, as createpolicy encodes them. The first is for what is read
// only once, so that activations and code stay in the cache.
constexpr uint64_t EVICT_FIRST = 0x12f0000000000000, EVICT_NORMAL = 0x1000000000000000;

// Starts copying a chunk to shared memory. If not wanted, it writes zeros and reads nothing.
INLINE void copy_chunk(uint32_t to, const void* from, bool wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(wanted ? CHUNK : 0) : "memory");
}

// The same for a chunk that is read only once. Only Hopper is told so.
INLINE void stream_chunk(uint32_t to, const void* from, bool wanted) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(to), "l"(from), "r"(wanted ? CHUNK : 0), "l"(EVICT_FIRST) : "memory");
#else
  copy_chunk(to, from, wanted);
#endif
}

// Closes a group of copies.
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most the newest `pending` groups of this thread are unfinished.
template <int MOST = MAX_STAGES - 1>
INLINE void await_copies(int pending) {
  if (MOST == 0 || pending >= MOST) {
    asm volatile("cp.async.wait_group %0;" ::"n"(MOST) : "memory");
  } else if constexpr (MOST > 0) {
    await_copies<MOST - 1>(pending);
  }
}

INLINE uint4 load_chunk(uint32_t from) {
  uint4 chunk;
  asm volatile("ld.shared.v4.b32 {%0,%1,%2,%3}, [%4];" : "=r"(chunk.x), "=r"(chunk.y), "=r"(chunk.z), "=r"(chunk.w) : "r"(from) : "memory");
  return chunk;
}

INLINE void store_chunk(uint32_t to, uint4 chunk) {
  asm volatile("st.shared.v4.b32 [%0], {%1,%2,%3,%4};" ::"r"(to), "r"(chunk.x), "r"(chunk.y), "r"(chunk.z), "r"(chunk.w) : "memory");
}

// A barrier for some of a block's warps. Number 0 is __syncthreads.
INLINE void sync_warps(int number, int warps) { asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(warps * 32) : "memory"); }

// Loads four 8x8 matrices of 16-bit elements. Lanes 8i to 8i+7 give the rows of matrix i.
INLINE void load_matrices(uint32_t (&m)[4], uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(row) : "memory");
}

INLINE void load_transposed(uint32_t (&m)[4], uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(row) : "memory");
}

// c += a·b
INLINE void multiply_add(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

INLINE uint32_t pack_bf16(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Names two bytes of a word, for widen_pair.
__host__ __device__ constexpr uint32_t fp8_pair(int low, int high) { return 0x8080 | low * 0x11 | high * 0x1100; }

// Turns two bytes of a word from e4m3 into a pair of bf16, exactly and with no
// fp8 instruction: the bits move into place with their signs extended, and a product
// by 2^120 mends the exponent's bias and the subnormals. NaN becomes ±480.
INLINE uint32_t widen_pair(uint32_t word, uint32_t which) {
  uint32_t pair;
  asm("prmt.b32 %0, %1, %1, %2;" : "=r"(pair) : "r"(word), "r"(which));
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(pair << 4 & 0x87f087f0u), "r"(0x7b807b80u), "r"(0x80008000u));
  return pair;
}

template <int LOW, int HIGH>
INLINE uint32_t widen_fp8(uint32_t word) { return widen_pair(word, fp8_pair(LOW, HIGH)); }

// Widens eight e4m3 values to a chunk of bf16.
INLINE uint4 widen_fp8(uint32_t low, uint32_t high) {
  return {widen_fp8<0, 1>(low), widen_fp8<2, 3>(low), widen_fp8<0, 1>(high), widen_fp8<2, 3>(high)};
}
