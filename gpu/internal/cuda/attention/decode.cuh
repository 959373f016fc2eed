// What the warps of attention_decode.cu hand to each other, and where it lies in shared memory.
#pragma once

#include "results.cuh"
#include "steps.cuh"

INLINE void await_all_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

#if __CUDA_ARCH__ >= 900
// Has the copy engine fetch the box of so many bytes that starts at a row, and makes a barrier's phase wait for it.
INLINE void stream_box(uint32_t to, const TensorMap& map, int row, int bytes, uint32_t barrier) {
  asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1, {0, %2, 0}], [%3], %4;"
               ::"r"(to), "l"(&map), "r"(row), "r"(barrier), "l"(EVICT_FIRST) : "memory");
}
#endif

// A Cursor for a kernel with several rings, of which warps also fill some with ordinary stores.
struct Link : Cursor {
  // Has one warp set the barriers up, which it does one at a time. A barrier of the whole block must follow.
  INLINE void prepare(int warp, int filling_arrivals, int emptying_warps) const {
    const int barrier = threadIdx.x % 32;
    if (threadIdx.x / 32 != warp || barrier >= 2 * slots) return;
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barriers + BARRIER_BYTES * barrier),
                 "r"(barrier % 2 ? emptying_warps : filling_arrivals) : "memory");
    publish_shared();
  }
};

// A warp calls this when it has written its part of a slot.
INLINE void hand_over(const Cursor& to) {
  __syncwarp();
  if (threadIdx.x % 32 == 0) arrive(to.filled());
}

// One block of the pool in shared memory: 16 keys, or values, of one head. It lies in panels (ring.cuh).
template <int ROW_BYTES>
struct BlockLayout {
  static constexpr int BYTES = BLOCK_TOKENS * ROW_BYTES;
  // Two shorter rows share a row of a panel.
  static constexpr int WIDTH = ROW_BYTES < PANEL_ROW_BYTES ? ROW_BYTES : PANEL_ROW_BYTES;
  static constexpr int PANEL_BYTES = BLOCK_TOKENS * WIDTH;

  static INLINE uint32_t offset(int row, int byte) { return byte / WIDTH * PANEL_BYTES + swizzled(row * WIDTH + byte % WIDTH); }

  // Returns a lane's offset for ldmatrix in the 32 bytes of each row from first_byte on.
  static INLINE uint32_t lane_offset(int first_byte) { return offset(threadIdx.x % 16, first_byte + threadIdx.x % 32 / 16 * CHUNK); }

  // Moves an address so many bytes along its row, within a part that starts at a multiple of its own length.
  static INLINE uint32_t along(uint32_t address, int bytes) { return (address ^ bytes % WIDTH) + bytes / WIDTH * PANEL_BYTES; }
};

// A tile, or a split of it, for one KV head.
template <int STEP>
struct Job {
  Tile tile;  // No pairs means that the block has no more jobs.
  Walk<STEP> walk;
  OldKeys old;
  int kv_head;
};

// The pairs of a tile go in GROUPS of eight, which are the columns of a matrix instruction.
template <int HEAD_DIM_, bool FP8_, int GROUPS_>
struct DecodeShape {
  static constexpr int HEAD_DIM = HEAD_DIM_, GROUPS = GROUPS_, PAIRS = 8 * GROUPS;
  static constexpr bool FP8 = FP8_;
  static constexpr int STEP = step_keys(HEAD_DIM), BLOCKS = STEP / BLOCK_TOKENS;
  static constexpr int CHAINS = HEAD_DIM == 512 ? 2 : 1, CHAIN_DIM = HEAD_DIM / CHAINS;
  static constexpr int ELEMENT_BYTES = FP8 ? 1 : 2, ROW_BYTES = HEAD_DIM * ELEMENT_BYTES;
  using Block = BlockLayout<ROW_BYTES>;
  static constexpr int STEP_BYTES = BLOCKS * Block::BYTES;

  // The warps of each kind. The keys have so many COPIERS, and so have the values.
  static constexpr int SCORERS = BLOCKS * CHAINS, ADDERS = HEAD_DIM == 64 ? 2 : 4, COPIERS = 2;
  // An adder has so many elements of each value.
  static constexpr int SLICE = HEAD_DIM / ADDERS;
};

// A step's weights, against the running peak of their segment.
template <class Shape>
struct alignas(16) StepWeights {
  uint2 fragments[Shape::GROUPS][Shape::BLOCKS][32];
  // For each pair: the factor for the weighted values so far, and the segment's tally with this step.
  float earlier[Shape::PAIRS], peak[Shape::PAIRS], lane_sums[Shape::PAIRS][4];
};

// The start of a block's shared memory. The slots of the keys and of the values follow.
template <class Shape>
struct alignas(1024) DecodeShared {
  static constexpr int JOB_SLOTS = 2, STEP_SLOTS = 2;

  // The padding keeps rows in different banks.
  bf16 queries[Shape::PAIRS][Shape::HEAD_DIM + ROW_PADDING_BYTES / sizeof(bf16)];
  float scores[STEP_SLOTS][Shape::CHAINS][Shape::PAIRS][Shape::STEP + 8];
  StepWeights<Shape> weights[STEP_SLOTS];
  struct {
    Job<Shape::STEP> job;
    Weigher weighers[8];
    Finder::Entries entries[32];
  } plans[JOB_SLOTS];
  // The barriers of each ring.
  uint64_t plan_ring[2 * JOB_SLOTS], query_ring[2], score_ring[2 * STEP_SLOTS], weight_ring[2 * STEP_SLOTS];
  uint64_t key_ring[2 * MAX_STAGES], value_ring[2 * MAX_STAGES];
};
