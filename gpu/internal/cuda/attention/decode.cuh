// What the warps of attention_decode.cu hand to each other, and where it lies in shared memory.
#pragma once

#include "results.cuh"
#include "steps.cuh"

// A Cursor in one of several rings that a block opens together.
struct Link : Cursor {
  // The lanes of one warp set up a barrier each. A slot is filled after filling_arrivals, and empty
  // once emptying_warps have given it back. A __syncthreads must follow.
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
  Tile tile;        // No pairs means that the thread block has no more jobs.
  Walk<STEP> walk;  // The steps of keys that it reads.
  OldKeys old;      // Which of those keys can be copied before the earlier kernels have ended.
  int kv_head;
};

// A job, with what the planner has looked up for it.
template <int STEP>
struct Plan {
  Job<STEP> job;
  Weigher weighers[8];          // The keys that pairs g and g + 8 see, for each row g of a fragment.
  Finder::Entries entries[32];  // Each lane's first entries of the page table.
};

// One lane's part of a plan.
template <int STEP>
struct LanePlan : Job<STEP> {
  Weigher weigher;
  Finder::Entries entries;
};

// The pairs of a tile go in GROUPS of eight, which are the columns of a matrix instruction.
template <int HEAD_DIM_, bool FP8_, int GROUPS_>
struct DecodeShape {
  static constexpr int HEAD_DIM = HEAD_DIM_, GROUPS = GROUPS_, PAIRS = 8 * GROUPS;
  static constexpr bool FP8 = FP8_;
  // A step has STEP keys, which lie in so many BLOCKS of the pool.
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
  // The weights in 16 bits, as each lane's part of the B operand for 16 values.
  uint2 fragments[Shape::GROUPS][Shape::BLOCKS][32];
  // For each pair: the factor for the weighted values so far, and the segment's tally with this step.
  float earlier[Shape::PAIRS], peak[Shape::PAIRS], lane_sums[Shape::PAIRS][4];
};

// The start of a block's shared memory. The slots of the keys and of the values follow.
template <class Shape>
struct alignas(1024) DecodeShared {
  // The rings of scores and of weights have so many slots. Those of plans and of queries have one.
  static constexpr int STEP_SLOTS = 2;

  // The padding keeps rows in different banks.
  bf16 queries[Shape::PAIRS][Shape::HEAD_DIM + ROW_PADDING_BYTES / sizeof(bf16)];
  float scores[STEP_SLOTS][Shape::CHAINS][Shape::PAIRS][Shape::STEP + 8];
  StepWeights<Shape> weights[STEP_SLOTS];
  Plan<Shape::STEP> plan;
  // The barriers of each ring.
  uint64_t plan_ring[2], query_ring[2], score_ring[2 * STEP_SLOTS], weight_ring[2 * STEP_SLOTS];
  uint64_t key_ring[2 * MAX_STAGES], value_ring[2 * MAX_STAGES];
};

// Lane 4g+t holds row g of a fragment, and columns 2t and 2t+1.
INLINE int lane() { return threadIdx.x % 32; }
INLINE int lane_row() { return lane() / 4; }
INLINE int lane_column() { return lane() % 4 * 2; }

// One thread's place in each of the block's rings.
template <class Shape>
struct Pipeline {
  using Shared = DecodeShared<Shape>;

  Shared& shared;
  Link plans, queries, keys, values, scores, weights;

  // The keys and values have so many slots together. Values wait longer in theirs, and get any odd one.
  INLINE Pipeline(Shared& shared, int slots)
      : shared(shared),
        plans{{shared_address(shared.plan_ring), 1}},
        queries{{shared_address(shared.query_ring), 1}},
        keys{{shared_address(shared.key_ring), slots / 2}},
        values{{shared_address(shared.value_ring), slots - slots / 2}},
        scores{{shared_address(shared.score_ring), Shared::STEP_SLOTS}},
        weights{{shared_address(shared.weight_ring), Shared::STEP_SLOTS}} {}

  // The whole block calls this once. All working warps but the planner read a plan.
  INLINE void open() const {
    constexpr int COPYING_THREADS = 32 * Shape::COPIERS;
    plans.prepare(0, 1, Shape::SCORERS + Shape::ADDERS + 2 * Shape::COPIERS + 1);
    queries.prepare(1, 32, Shape::SCORERS);
    keys.prepare(2, COPYING_THREADS, Shape::SCORERS);
    values.prepare(3, COPYING_THREADS, Shape::ADDERS);
    scores.prepare(4, Shape::SCORERS, 1);
    weights.prepare(5, 1, Shape::ADDERS);
    __syncthreads();
  }

  INLINE uint32_t key_slot(int slot) const { return shared_address(&shared + 1) + slot * Shape::STEP_BYTES; }
  INLINE uint32_t value_slot(int slot) const { return key_slot(keys.slots + slot); }

  // Calls work(plan) for each of the block's jobs, with this lane's part of the plan.
  template <class Work>
  INLINE void each_job(Work work) {
    while (true) {
      const Cursor at = plans.take_filled();
      const Plan<Shape::STEP>& plan = shared.plan;
      if (plan.job.tile.pairs == 0) return;
      const LanePlan<Shape::STEP> mine{plan.job, plan.weighers[lane_row()], plan.entries[lane()]};
      at.give_back();
      work(mine);
    }
  }
};
