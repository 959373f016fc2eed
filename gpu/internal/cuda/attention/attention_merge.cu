// Adds up the partial results of split tiles.
//
// Reference: cpu/attention.go. Check: selfcheck/attention.go. Benchmark: kernelbench, BenchmarkDecode.
#include "results.cuh"

// A thread adds up so many ELEMENTS of one pair, and has the loads of a BATCH of segments in
// flight together. The grid is [blocks of a pair × pairs, KV heads, split tiles].
template <int ELEMENTS, int BATCH>
struct Merge {
  struct alignas(ELEMENTS * sizeof(float)) Part {
    float at[ELEMENTS];
  };

  // Adds so many segments, or a batch if there are more. They lie stride apart, from the given one on.
  static INLINE void add_batch(Part& sum, Total& total, const float* first, int stride, int segments, int dim, int head_dim) {
    // Each lane loads the tally of every 32nd segment. Those past the end have no weight.
    float2 tallies[ceil_div(BATCH, 32)];
#pragma unroll
    for (int i = 0; i < BATCH; i += 32) {
      const int mine = i + threadIdx.x % 32;
      tallies[i / 32] = mine < segments ? *reinterpret_cast<const float2*>(first + mine * stride + head_dim) : float2{NO_PEAK, 0};
    }
    Part parts[BATCH];
    const float* from = first + dim;
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      parts[i] = i < segments ? *reinterpret_cast<const Part*>(from) : Part{};
      from += stride;
      // Otherwise the compiler keeps all the addresses in registers.
      asm volatile("" : "+l"(from));
    }
    // Without a barrier the compiler moves each load to its use, and the warp waits for one at a time.
    __syncthreads();
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      if (i % 8 == 0 && i >= segments) break;
      const float2 tally = tallies[i / 32];
      const Total::Factors factors = total.add(__shfl_sync(ALL_LANES, tally.x, i % 32), __shfl_sync(ALL_LANES, tally.y, i % 32));
#pragma unroll
      for (int e = 0; e < ELEMENTS; e++) sum.at[e] = factors.add(sum.at[e], parts[i].at[e]);
    }
  }

  static INLINE void run(const Arguments& a) {
    release_next();
    if (tiles_are_sequences(a)) return await_inputs();
    const Tile tile = find_tile<true>(a, blockIdx.z);
    const int element = (blockIdx.x * blockDim.x + threadIdx.x) * ELEMENTS;
    // All threads of a block have the same pair. With a short head, the last lanes repeat the first.
    const int pair_elements = max(a.head_dim, 32 * ELEMENTS), pair = element / pair_elements, dim = element % a.head_dim;
    if (pair >= tile.pairs) return await_inputs();
    const int segments = partial_count(a, visible_keys(a, tile, pair).last + 1, tile.splits);
    const float* first = partial_result(a, tile.first_slot, blockIdx.y, pair);
    const int stride = partial_result(a, tile.first_slot + 1, blockIdx.y, pair) - first;
    bf16* to = a.out + pair_offset(a, tile, blockIdx.y, pair, a.out_stride) + dim;
    await_inputs();

    Total total;
    Part sum = {};
#pragma unroll 1
    for (int done = 0; done < segments; done += BATCH) add_batch(sum, total, first + done * stride, stride, segments - done, dim, a.head_dim);
    if (element % pair_elements >= a.head_dim) return;
    const float share = total.share(a);
#pragma unroll
    for (int e = 0; e < ELEMENTS; e++) to[e] = __float2bfloat16_rn(sum.at[e] * share);
  }
};

// Many pairs have few segments each, and need many blocks at once.
KERNEL __launch_bounds__(MERGE_THREADS, 8) attention_merge_4(const __grid_constant__ Arguments a) { Merge<4, 8>::run(a); }
// A few pairs have many segments each, which more threads add up sooner.
KERNEL __launch_bounds__(MERGE_THREADS, MERGE_RESIDENT_BLOCKS) attention_merge_1(const __grid_constant__ Arguments a) { Merge<1, 40>::run(a); }
