// The warps of attention_decode.cu that read global memory: the planner and the copiers.
#pragma once

#include "decode.cuh"

INLINE void await_all_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

#if __CUDA_ARCH__ >= 900
// Has the copy engine fetch the box of so many bytes that starts at a row, and makes a barrier's phase wait for it.
INLINE void stream_box(uint32_t to, const TensorMap& map, int row, int bytes, uint32_t barrier) {
  asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1, {0, %2, 0}], [%3], %4;"
               ::"r"(to), "l"(&map), "r"(row), "r"(barrier), "l"(EVICT_FIRST) : "memory");
}
#endif

// The warp that finds each job, and gives the others its plan and its queries.
template <class Shape>
struct Planner {
  static constexpr int HEAD_DIM = Shape::HEAD_DIM, STEP = Shape::STEP;

  const Arguments& a;
  Pipeline<Shape>& rings;

  // Returns a job that no thread block has yet, or a number past the last. Each job leads to one claim,
  // so the counter is back at zero when the kernel ends.
  INLINE int claim_job() const {
    if (a.jobs <= gridDim.x) return a.jobs;
    await_inputs();
    const int claimed = lane() == 0 ? atomicInc(a.counters, a.jobs - 1) : 0;
    return gridDim.x + __shfl_sync(ALL_LANES, claimed, 0);
  }

  INLINE void copy_queries(const Tile& tile, int kv_head) {
    constexpr int CHUNK_DIMS = CHUNK / sizeof(bf16), CHUNKS = HEAD_DIM / CHUNK_DIMS;
    const Cursor to = rings.queries.take_empty();
    await_inputs();
    for (int i = lane(); i < tile.pairs * CHUNKS; i += 32) {
      const int pair = i / CHUNKS, dim = i % CHUNKS * CHUNK_DIMS;
      copy_chunk(shared_address(&rings.shared.queries[pair][dim]), a.q + pair_offset(a, tile, kv_head, pair, a.q_stride) + dim, true);
    }
    arrive_after_copies(to.filled());
  }

  // A job is claimed only when there is room for its plan, so that a slow thread block takes fewer.
  INLINE void run() {
    const bool are_sequences = tiles_are_sequences(a);
    Cursor to = rings.plans.take_empty();
    for (int index = blockIdx.x; index < a.jobs; index = claim_job()) {
      const int kv_head = index % a.kv_heads;
      const Tile tile = are_sequences ? whole_sequence(a, index / a.kv_heads) : find_tile<false>(a, index / a.kv_heads);
      if (tile.pairs == 0) continue;
      const Job<STEP> job{tile, {a, tile}, {a, tile}, kv_head};
      const Weigher weigher(a, tile, lane_row());
      Plan<STEP>& plan = rings.shared.plan;
      plan.entries[lane()] = Finder(a, tile, job.walk.seen).entries;
      if (lane() % 4 == 0) plan.weighers[lane_row()] = weigher;
      if (lane() == 0) plan.job = job;
      hand_over(to);
      copy_queries(tile, kv_head);
      to = rings.plans.take_empty();
    }
    // An empty plan ends the other warps.
    if (lane() == 0) rings.shared.plan.job.tile.pairs = 0;
    hand_over(to);
    await_inputs();
    await_all_copies();
  }
};

// A warp that copies keys, or values, from the pool into their ring, a block of 16 at a time.
template <class Shape>
struct BlockCopier {
  static constexpr int STEP = Shape::STEP, BLOCKS = Shape::BLOCKS;
  using Block = typename Shape::Block;

  const Arguments& a;
  Pipeline<Shape>& rings;

  // Starts copying the block of the pool that lies so far from a.keys, and begins with first_key.
  // Hopper's copy engine fetches it if all its keys are seen.
  INLINE void copy_block(uint32_t to, uint32_t barrier, int64_t offset, int first_key, const Finder& finder) const {
#if __CUDA_ARCH__ >= 900
    if (a.has_pool_map && finder.sees(first_key) && finder.sees(first_key + BLOCK_TOKENS - 1)) {
      const int row = static_cast<uint64_t>(offset) / Shape::ROW_BYTES;
      if (lane() == 0) stream_box(to, reinterpret_cast<const TensorMap&>(a.pool_map), row, Block::BYTES, barrier);
      return;
    }
#endif
    // These are not stream_chunk, which ptxas 12.9 turns into an illegal instruction here.
    constexpr int LANES = Block::WIDTH / CHUNK, ROWS_AT_ONCE = 32 / LANES;
    const int byte = lane() % LANES * CHUNK;
    const char* from = a.keys + offset + (lane() / LANES * Shape::ROW_BYTES + byte);
#pragma unroll
    for (int i = 0; i < BLOCK_TOKENS; i += ROWS_AT_ONCE) {
      const int row = i + lane() / LANES;
#pragma unroll
      for (int panel = 0; panel < Shape::ROW_BYTES; panel += Block::WIDTH) {
        copy_chunk(Block::along(to + Block::offset(row, byte), panel), from + i * Shape::ROW_BYTES + panel, finder.sees(first_key + row));
      }
    }
  }

  // The copiers of an operand take its blocks by turns.
  INLINE void run(Operand operand, int copier) {
    Cursor ring = operand == KEYS ? rings.keys : rings.values;
    const uint32_t slots = operand == KEYS ? rings.key_slot(0) : rings.value_slot(0);
    const int64_t start = operand == KEYS ? 0 : a.values - a.keys;
    rings.each_job([&](const LanePlan<STEP>& job) {
      Finder finder(a, job.tile, job.walk.seen, job.entries);
      for (int step = 0; step < job.walk.steps; step++) {
        finder.move_to(job.walk.key(step));
        const Cursor to = ring.take_empty();
#pragma unroll
        for (int i = 0; i < BLOCKS; i += Shape::COPIERS) {
          const int block = i + copier, first_key = job.walk.key(step) + block * BLOCK_TOKENS;
          const uint32_t place = slots + to.slot * Shape::STEP_BYTES + block * Block::BYTES;
          job.old.await_keys_below(first_key + BLOCK_TOKENS);
          copy_block(place, to.filled(), start + finder.block_offset(job.kv_head, first_key), first_key, finder);
        }
        arrive_after_copies(to.filled());
      }
    });
    await_all_copies();
  }
};
