// Attention in a window layer when there are too few decode tiles to fill the card.
//
// A window is one segment, so its keys cannot be split among blocks that each add
// some up. Instead attention_weights gives each step to a block of its own, and
// attention_values then gives each block a slice of the head, for all the steps.
// On sm_80, where each launch costs more, attention_window does both if it fits.
//
// Reference: cpu/attention.go. Check: selfcheck/attention.go. Benchmark: kernelbench, BenchmarkDecode.
#include "warp.cuh"

// Adds one to a counter, or takes it from last to zero. Whoever sees that also sees the earlier writes.
INLINE void count_up(uint32_t* counter, uint32_t last) {
  asm volatile("red.release.gpu.global.inc.u32 [%0], %1;" ::"l"(counter), "r"(last) : "memory");
}

INLINE void await_count(const uint32_t* counter, uint32_t least) {
  uint32_t count;
  do {
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
  } while (count < least);
}

template <bool FP8>
struct WindowAttention {
  static constexpr int HEAD_DIM = 256, WARPS = WINDOW_THREADS / 32;
  using Narrow = WarpAttention<HEAD_DIM, 1, WARPS, FP8, PlainRing>;
  static constexpr int STEP = Narrow::STEP, FRAGMENTS = STEP / 16;
  static constexpr int SLICE_BYTES = VALUE_SLICE_DIMS * Narrow::ELEMENT_BYTES, SLICE_CHUNKS = SLICE_BYTES / CHUNK;
  static_assert(VALUE_SLICE_DIMS == 8 * WARPS);

  // One lane's part of one pair's step.
  struct Record {
    uint2 weights[FRAGMENTS];
    float2 peak_and_sum;
  };
  static_assert(4 * sizeof(Record) == (STEP == LONG_STEP_KEYS ? LONG_RECORD_BYTES : SHORT_RECORD_BYTES));

  // Returns the records of this block's tile and KV head, as [steps, slot_pairs, 4].
  static INLINE Record* tile_records(const Arguments& a) {
    return reinterpret_cast<Record*>(a.partials) + (blockIdx.y * a.kv_heads + blockIdx.x) * a.window_steps * a.slot_pairs * 4;
  }

  static INLINE int record_index(const Arguments& a, int step, int pair) { return (step * a.slot_pairs + pair) * 4 + threadIdx.x % 4; }

  // Returns where a pair's query lies in shared memory, after the step's keys. Several blocks share a
  // multiprocessor, and would wait longer if each warp fetched its own fragments from global memory.
  static INLINE const bf16* shared_query(int pair) {
    extern __shared__ float4 shared[];
    const int byte = Narrow::EXCHANGE_BYTES + Narrow::Layout::BYTES + pair * (HEAD_DIM * sizeof(bf16) + ROW_PADDING_BYTES);
    return reinterpret_cast<const bf16*>(shared) + byte / sizeof(bf16);
  }

  // A warp copies one query at a time.
  static INLINE void copy_queries(const Arguments& a, const Tile& tile) {
    const int dim = threadIdx.x % 32 * (HEAD_DIM / 32);
    for (int pair = threadIdx.x / 32; pair < tile.pairs; pair += WARPS) {
      copy_chunk(shared_address(shared_query(pair) + dim), a.q + pair_offset(a, tile, blockIdx.x, pair, a.q_stride) + dim, true);
    }
  }

  // The grid is [KV heads, tiles, steps].
  static INLINE void weigh(const Arguments& a) {
    release_next();
    const Tile tile = find_tile<false>(a, blockIdx.y);
    if (tile.pairs == 0) return await_inputs();
    const Walk<STEP> walk(a, tile);
    const int step = blockIdx.z, first_key = walk.key(step), pair = Narrow::lane_pair();
    if (step >= walk.steps) return await_inputs();
    const Weigher weigher(a, tile, pair);
    const Finder finder(a, tile, {max(first_key, walk.seen.first), min(first_key + STEP - 1, walk.seen.last)});
    const OldKeys old(a, tile);
    const auto is_new = [&](int key) { return key >= old.end && finder.sees(key); };
    Narrow::Copier::copy(Narrow::slots_address(), a.keys, first_key, finder, [&](int key) { return !is_new(key); });
    await_inputs();
    copy_queries(a, tile);
    if (first_key + STEP > old.end) Narrow::Copier::copy(Narrow::slots_address(), a.keys, first_key, finder, is_new);
    commit_copies();
    await_copies(0);
    __syncthreads();
    typename Narrow::Scores scores;
    if (Narrow::dim_warp() < Narrow::SCORERS) {
      typename Narrow::Queries q;
      Narrow::load_queries(q, tile, [&](int pair) { return shared_query(min(pair, tile.pairs - 1)); });
      Narrow::start_scores(scores, q, Narrow::slots_address());
    }
    __syncthreads();
    if (threadIdx.x >= 32) return;

    Narrow::collect_scores(scores);
    store_records(a, tile, step, scores, weigher.weigh(scores, first_key, a.scale_log2));
  }

  // A warp stores the weights of a step.
  static INLINE void store_records(const Arguments& a, const Tile& tile, int step, const typename Narrow::Scores& scores, const Tally& tally) {
    const int pair = threadIdx.x % 32 / 4;
    uint32_t packed[FRAGMENTS][4];
    pack_weights(packed, scores);
#pragma unroll
    for (int r = 0; r < 2; r++) {
      if (pair + 8 * r >= tile.pairs) continue;
      Record& record = tile_records(a)[record_index(a, step, pair + 8 * r)];
#pragma unroll
      for (int n = 0; n < FRAGMENTS; n++) record.weights[n] = {packed[n][r], packed[n][r + 2]};
      record.peak_and_sum = {tally.peak[r], tally.sum[r]};
    }
  }

  // Does copy_chunk if chosen, with no branch, so that the compiler can work on the next copies meanwhile.
  static INLINE void copy_chunk_if(bool chosen, uint32_t to, const void* from, bool wanted) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.cg.shared.global [%0], [%1], 16, %2; }"
                 ::"r"(to), "l"(from), "r"(wanted ? CHUNK : 0), "r"(int{chosen}) : "memory");
  }

  // Returns where a chunk of a value's slice lies. The chunks are permuted so that eight rows use all banks.
  static INLINE uint32_t slice_offset(int row, int chunk) {
    return row * SLICE_BYTES + (chunk ^ (row * SLICE_BYTES / PANEL_ROW_BYTES % SLICE_CHUNKS)) * CHUNK;
  }

  // Starts copying this block's slice of the 16 values from first_key on, which lie in one block of the
  // pool. It leaves out those that are not chosen(key). A whole warp calls it.
  template <class Chosen>
  static INLINE void copy_block(uint32_t slices, const Arguments& a, const Walk<STEP>& walk, const Finder& finder, int first_key, Chosen chosen) {
    constexpr int ROW_BYTES = Narrow::Layout::ROW_BYTES, KEYS_AT_ONCE = 32 / SLICE_CHUNKS;
    const int row = threadIdx.x % 32 / SLICE_CHUNKS, chunk = threadIdx.x % SLICE_CHUNKS;
    const char* from = a.values + (row * ROW_BYTES + blockIdx.z * SLICE_BYTES + chunk * CHUNK) + finder.block_offset(blockIdx.x, first_key);
    const uint32_t to = slices + slice_offset(row, chunk) + (first_key - walk.first) * SLICE_BYTES;
#pragma unroll
    for (int i = 0; i < BLOCK_TOKENS; i += KEYS_AT_ONCE) {
      const int key = first_key + row + i;
      copy_chunk_if(chosen(key), to + i * SLICE_BYTES, from + i * ROW_BYTES, finder.sees(key));
    }
  }

  // Each warp copies a quarter of the old values. It returns once the kernels ahead have ended, and
  // it has started on the new values too.
  static INLINE void copy_values(uint32_t slices, const Arguments& a, const Tile& tile, const Walk<STEP>& walk) {
    const int warp = threadIdx.x / 32, first_new = max(OldKeys(a, tile).end, walk.seen.first);
    const auto is_new = [&](int key) { return key >= first_new && key <= walk.seen.last; };
    const int first = walk.steps * warp / WARPS, end = walk.steps * (warp + 1) / WARPS;
    Finder finder(a, tile, {max(walk.key(first), walk.seen.first), walk.seen.last});
    Finder new_finder(a, tile, {min(first_new, walk.seen.last + 1), walk.seen.last});
    for (int step = first; step < end; step++) {
      finder.move_to(walk.key(step));
#pragma unroll
      for (int i = 0; i < STEP; i += BLOCK_TOKENS) copy_block(slices, a, walk, finder, walk.key(step) + i, [&](int key) { return !is_new(key); });
    }
    await_inputs();
    if (first_new > walk.seen.last) return;
    for (int key = (first_new / BLOCK_TOKENS + warp) * BLOCK_TOKENS; key <= walk.seen.last; key += WARPS * BLOCK_TOKENS) {
      new_finder.move_to(key);
      copy_block(slices, a, walk, new_finder, key, is_new);
    }
  }

  static INLINE void copy_records(Record* to, const Arguments& a, int steps) {
    const char* from = reinterpret_cast<const char*>(tile_records(a));
    const int bytes = steps * a.slot_pairs * 4 * sizeof(Record);
    for (int at = threadIdx.x * CHUNK; at < bytes; at += 32 * WARPS * CHUNK) copy_chunk(shared_address(to) + at, from + at, true);
  }

  // A warp weighs eight elements of each value: a chunk of bfloat16, or every other byte of a chunk of fp8.
  static INLINE int warp_chunk() { return threadIdx.x / 32 / (FP8 ? 2 : 1); }
  static INLINE int warp_parity() { return threadIdx.x / 32 % 2; }

  // Returns which element of the head one of a warp's eight is.
  static INLINE int dim_of(int column) {
    return blockIdx.z * VALUE_SLICE_DIMS + (FP8 ? 16 * warp_chunk() + 2 * column + warp_parity() : 8 * warp_chunk() + column);
  }

  // Adds a step's weighted values to out. from is the lane's address for ldmatrix in the first 32 values.
  static INLINE void add_step(float (&out)[4], const uint32_t (&packed)[FRAGMENTS][4], uint32_t from) {
    const uint32_t pair = warp_parity() ? fp8_pair(1, 3) : fp8_pair(0, 2);
#pragma unroll
    for (int n = 0; n < FRAGMENTS; n += 2) {
      uint32_t v[4];
      load_transposed(v, from + n * 16 * SLICE_BYTES);
#pragma unroll
      for (int i = 0; i < 4 && FP8; i++) v[i] = widen_pair(v[i], pair);
      multiply_add(out, packed[n], v[0], v[1]);
      multiply_add(out, packed[n + 1], v[2], v[3]);
    }
  }

  // Adds up the steps, and stores the answer. A lane follows so many PAIRS: one is enough in a tile of up to eight.
  template <int PAIRS>
  static INLINE void add_steps(const Arguments& a, const Tile& tile, int steps, const Record* records, uint32_t slices) {
    const int pair = threadIdx.x % 32 / 4;
    const uint32_t lane_values = slices + slice_offset(threadIdx.x % 32, warp_chunk());
    Tally segment;
    float out[1][4] = {};
#pragma unroll 4
    for (int step = 0; step < steps; step++) {
      Tally tally;
      uint32_t packed[FRAGMENTS][4] = {};
#pragma unroll
      for (int r = 0; r < PAIRS; r++) {
        const Record record = records[record_index(a, step, min(pair + 8 * r, tile.pairs - 1))];
#pragma unroll
        for (int n = 0; n < FRAGMENTS; n++) packed[n][r] = record.weights[n].x, packed[n][r + 2] = record.weights[n].y;
        tally.peak[r] = record.peak_and_sum.x;
        tally.sum[r] = record.peak_and_sum.y;
      }
      Rescaling(segment, tally).apply(out, packed, packed);
      add_step(out[0], packed, lane_values + step * STEP * SLICE_BYTES);
    }
#pragma unroll
    for (int r = 0; r < PAIRS; r++) {
      Total total;
      total.add(segment.peak[r], segment.whole_sum(r));
      if (pair + 8 * r >= tile.pairs) continue;
      bf16* to = a.out + pair_offset(a, tile, blockIdx.x, pair + 8 * r, a.out_stride);
#pragma unroll
      for (int i = 0; i < 2; i++) to[dim_of(threadIdx.x % 4 * 2 + i)] = __float2bfloat16_rn(out[0][2 * r + i] * total.share(a));
    }
  }

  // The grid is [KV heads, tiles, slices]. Shared memory holds the slices of all values, and then the records.
  static INLINE void add_up(const Arguments& a) {
    extern __shared__ float4 shared[];
    release_next();
    const Tile tile = find_tile<false>(a, blockIdx.y);
    if (tile.pairs == 0) return await_inputs();
    const Walk<STEP> walk(a, tile);
    const uint32_t slices = shared_address(shared);
    Record* records = reinterpret_cast<Record*>(shared + a.window_steps * STEP * SLICE_BYTES / sizeof(float4));
    copy_values(slices, a, tile, walk);
    copy_records(records, a, walk.steps);
    commit_copies();
    await_copies(0);
    __syncthreads();
    tile.pairs <= 8 ? add_steps<1>(a, tile, walk.steps, records, slices) : add_steps<2>(a, tile, walk.steps, records, slices);
  }

  // A warp copies a step's keys to a slot of its own, and weighs them. It lets the block's
  // other warps start on the values once the keys are on their way.
  static INLINE void weigh_alone(const Arguments& a, const Tile& tile, const Walk<STEP>& walk, int step, uint32_t slot) {
    const int first_key = walk.key(step), pair = threadIdx.x % 32 / 4;
    const Weigher weigher(a, tile, pair);
    const Finder finder(a, tile, {max(first_key, walk.seen.first), min(first_key + STEP - 1, walk.seen.last)});
    typename Narrow::Queries q;
    Narrow::load_queries(q, tile, [&](int lane_pair) { return a.q + pair_offset(a, tile, blockIdx.x, lane_pair % 16, a.q_stride); });
    StepCopier<typename Narrow::Layout, 32, true>::copy(slot, a.keys, first_key, finder, [](int) { return true; });
    commit_copies();
    sync_warps(1, WARPS + WHOLE_WINDOW_WEIGHERS);
    await_copies(0);
    __syncwarp();
    typename Narrow::Scores scores = {};
    Narrow::add_chain(scores, q, slot);
    store_records(a, tile, step, scores, weigher.weigh(scores, first_key, a.scale_log2));
  }

  // Does the work of both kernels, where a launch cannot overlap the one before. The grid is that of
  // add_up, and the card must run all of it at once. Each block has further warps that weigh a step each.
  //
  // A tile's counter goes up for each step that is weighed, and then for each block that has seen
  // all steps weighed. The last of those takes it back to zero.
  static INLINE void weigh_and_add_up(const Arguments& a) {
    extern __shared__ float4 shared[];
    const Tile tile = find_tile<false>(a, blockIdx.y);
    if (tile.pairs == 0) return;
    const Walk<STEP> walk(a, tile);
    uint32_t* counter = a.counters + blockIdx.y * a.kv_heads + blockIdx.x;
    const uint32_t last_count = walk.steps + gridDim.z - 1;
    const uint32_t slices = shared_address(shared);
    // The records take the place of the keys.
    Record* records = reinterpret_cast<Record*>(shared + a.window_steps * STEP * SLICE_BYTES / sizeof(float4));
    if (const int weigher = static_cast<int>(threadIdx.x / 32) - WARPS; weigher >= 0) {
      const int step = weigher * gridDim.z + blockIdx.z;
      if (step >= walk.steps) return sync_warps(1, WARPS + WHOLE_WINDOW_WEIGHERS);
      weigh_alone(a, tile, walk, step, shared_address(records) + weigher * Narrow::Layout::BYTES);
      __syncwarp();
      if (threadIdx.x % 32 == 0) count_up(counter, last_count);
      return;
    }
    sync_warps(1, WARPS + WHOLE_WINDOW_WEIGHERS);
    copy_values(slices, a, tile, walk);
    if (threadIdx.x == 0) await_count(counter, walk.steps);
    sync_warps(2, WARPS);
    copy_records(records, a, walk.steps);
    commit_copies();
    if (threadIdx.x == 0) atomicInc(counter, last_count);
    await_copies(0);
    sync_warps(2, WARPS);
    tile.pairs <= 8 ? add_steps<1>(a, tile, walk.steps, records, slices) : add_steps<2>(a, tile, walk.steps, records, slices);
  }
};

#define WINDOW_ATTENTION(variant, FP8)                                                                           \
  KERNEL __launch_bounds__(WINDOW_THREADS, 5) attention_weights_##variant(const __grid_constant__ Arguments a) { \
    WindowAttention<FP8>::weigh(a);                                                                              \
  }                                                                                                              \
  KERNEL __launch_bounds__(WINDOW_THREADS, 4) attention_values_##variant(const __grid_constant__ Arguments a) {  \
    WindowAttention<FP8>::add_up(a);                                                                             \
  }

WINDOW_ATTENTION(256, false)
WINDOW_ATTENTION(256_fp8, true)

#if __CUDA_ARCH__ < 900
KERNEL __launch_bounds__(WHOLE_WINDOW_THREADS, 1) attention_window_256(const __grid_constant__ Arguments a) { WindowAttention<false>::weigh_and_add_up(a); }
KERNEL __launch_bounds__(WHOLE_WINDOW_THREADS, 1) attention_window_256_fp8(const __grid_constant__ Arguments a) { WindowAttention<true>::weigh_and_add_up(a); }
#endif
