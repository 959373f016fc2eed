// A warp's total over the segments of a whole tile. Its registers have no room for a
// second sum, so the total lies in a slot of global memory, which stays in the L2 cache.
// Only the lane that wrote an element touches it again, so program order is order enough.
#pragma once

#include "work.cuh"

// Adds as the memory system does: to the nearest, with subnormal numbers taken as zero.
INLINE float add_as_memory(float a, float b) {
  asm("add.rn.ftz.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

struct Spill {
  int slot = -1;

  INLINE bool is_taken() const { return slot >= 0; }

  // The search starts among the multiprocessor's own slots, where one is nearly always free.
  INLINE void take(const Arguments& a) {
    if (threadIdx.x % 32 == 0) {
      uint32_t multiprocessor;
      asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
      slot = (multiprocessor * SPILLS_A_MULTIPROCESSOR + threadIdx.x / 32) % SPILL_SLOTS;
      while (atomicExch(a.spill_owners + slot, 1) != 0) slot = (slot + blockDim.x / 32) % SPILL_SLOTS;
    }
    slot = __shfl_sync(ALL_LANES, slot, 0);
    // This pairs with the fence in release, for the lane that took the slot and, through the barrier, for the others.
    __threadfence();
    __syncwarp();
  }

  // The fence puts every lane's accesses to the slot before those of its next owner, which may
  // be on another multiprocessor.
  INLINE void release(const Arguments& a) const {
    __threadfence();
    __syncwarp();
    if (threadIdx.x % 32 == 0) atomicExch(a.spill_owners + slot, 0);
  }

  // The methods below work on a lane's n-th four elements. Hopper can add four adjacent
  // ones at once. For other cards, the lanes' elements are adjacent instead.
#if __CUDA_ARCH__ >= 900
  INLINE float4* at(const Arguments& a, int n) const {
    return reinterpret_cast<float4*>(a.spills) + slot * (SPILL_BYTES / sizeof(float4)) + threadIdx.x % 32 + 32 * n;
  }
  INLINE float4 load(const Arguments& a, int n) const { return __ldcg(at(a, n)); }
  INLINE void store(const Arguments& a, int n, float4 x) const { __stcg(at(a, n), x); }
  INLINE void add(const Arguments& a, int n, float4 x) const {
    asm volatile("red.global.add.v4.f32 [%0], {%1,%2,%3,%4};" ::"l"(at(a, n)), "f"(x.x), "f"(x.y), "f"(x.z), "f"(x.w) : "memory");
  }
#else
  INLINE float* at(const Arguments& a, int n) const { return a.spills + slot * (SPILL_BYTES / sizeof(float)) + threadIdx.x % 32 + 128 * n; }
  INLINE float4 load(const Arguments& a, int n) const {
    const float* from = at(a, n);
    return {__ldcg(from), __ldcg(from + 32), __ldcg(from + 64), __ldcg(from + 96)};
  }
  INLINE void store(const Arguments& a, int n, float4 x) const {
    float* to = at(a, n);
    __stcg(to, x.x), __stcg(to + 32, x.y), __stcg(to + 64, x.z), __stcg(to + 96, x.w);
  }
  INLINE void add(const Arguments& a, int n, float4 x) const {
    float* to = at(a, n);
    atomicAdd(to, x.x), atomicAdd(to + 32, x.y), atomicAdd(to + 64, x.z), atomicAdd(to + 96, x.w);
  }
#endif
};
