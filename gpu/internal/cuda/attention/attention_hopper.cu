// Attention for many rows a sequence at head sizes 256 and 512, on Hopper.
//
// One warpgroup copies keys and values into a ring. Two compute, each holding
// 64 pairs by 256 elements of the result: different pairs at head size 256, and
// halves of the same pairs' heads at 512, where they add up their scores. The
// softmax of one step runs while the tensor cores weigh the last step's values.
//
// With only 64 pairs to a block, head size 512 would be bound by the L2 cache.
// So long prompts run as TWINS: two blocks take half of a tile's pairs each,
// and each has the copy engine deliver half of the keys to both.
//
// Reference: cpu/attention.go. Check: selfcheck/attention.go. Benchmark: kernelbench, BenchmarkPrefill.
#if __CUDA_ARCH__ >= 900
#include "hopper.cuh"
#include "results.cuh"

template <int HEAD_DIM, bool FP8, bool TWINS>
struct HopperAttention {
  static constexpr bool HALVED = HEAD_DIM == 512;
  static constexpr int PAIRS = 64, SLICE = 256;  // Of one computing warpgroup.
  static constexpr int STEP = step_keys(HEAD_DIM);
  // So many elements of each query stay in registers, which makes room for a fifth slot.
  static constexpr int HELD_DIMS = HALVED && !FP8 ? 128 : 0;
  static constexpr int SLOTS = HALVED && FP8 ? 4 : 5;
  static constexpr int SLOT_BYTES = STEP * HEAD_DIM * 2, QUERY_BYTES = PAIRS * (SLICE - HELD_DIMS) * 2;
  static constexpr int EXCHANGE_BYTES = HALVED ? 2 * 2 * PAIRS * STEP * sizeof(float) : 0;
  // Shared memory, by offset.
  static constexpr int QUERIES = SLOTS * SLOT_BYTES, EXCHANGE = QUERIES + 2 * QUERY_BYTES;
  static constexpr int BARRIERS = EXCHANGE + EXCHANGE_BYTES;
  // Eight lanes copy a key, so a warpgroup copies 16 at a time.
  static constexpr int KEYS_EACH = STEP / 16, CHUNKS_EACH = HEAD_DIM / (FP8 ? 128 : 64);
  // The three warpgroups divide 3 × 168 registers a thread among them.
  static constexpr int COPYING_REGISTERS = FP8 ? 72 : 40, COMPUTING_REGISTERS = (3 * 168 - COPYING_REGISTERS) / 2;

  using Scores = float[STEP / 8][4];
  using Weights = uint32_t[STEP / 16][4];
  // Head size 256 serves only windows.
  using Sums = Results<HEAD_DIM, SLICE / 8, HEAD_DIM != 256>;

  static INLINE int kv_head() { return TWINS ? blockIdx.x / 2 : blockIdx.x; }
  static INLINE int twin() { return TWINS ? blockIdx.x % 2 : 0; }

  // The ring holds K0, K1, V0, K2, V1 and so on, in the order of use.
  static INLINE uint32_t slot_address(const Cursor& at) { return at.barriers - BARRIERS + at.slot * SLOT_BYTES; }

  // What the ring's turn-th slot holds: a step's keys or its values.
  struct Turn {
    const char* base;
    int first_key;

    INLINE Turn(const Arguments& a, Finder& finder, const Walk<STEP>& walk, int turn) {
      const bool is_keys = turn == 0 || (turn % 2 == 1 && turn < 2 * walk.steps - 1);
      base = is_keys ? a.keys : a.values;
      first_key = walk.key(is_keys ? (turn + 1) / 2 : (turn - 1) / 2);
      finder.move_to(first_key);
    }

    INLINE int key(int i) const { return first_key + threadIdx.x / 8 + 16 * i; }

    // Returns this thread's first chunk of its i-th key.
    INLINE const char* chunks(const Finder& finder, int i) const { return base + finder.offset(kv_head(), key(i)) + threadIdx.x % 8 * CHUNK; }
  };

  static INLINE void copy_chunks(const Cursor& to, const Turn& turn, const Finder& finder) {
    const uint32_t mine = slot_address(to) + panel_offset<STEP>(threadIdx.x / 8, threadIdx.x % 8);
#pragma unroll
    for (int i = 0; i < KEYS_EACH; i++) {
      const char* from = turn.chunks(finder, i);
#pragma unroll
      for (int panel = 0; panel < CHUNKS_EACH; panel++) {
        copy_chunk(mine + (panel * STEP + 16 * i) * PANEL_ROW_BYTES, from + panel * PANEL_ROW_BYTES, finder.sees(turn.key(i)));
      }
    }
    arrive_after_copies(to.filled());
  }

  // The copy engine fetches a step if all its keys are seen.
  static INLINE bool comes_in_boxes(const Arguments& a, const Walk<STEP>& walk, int first_key) {
    return !FP8 && a.has_pool_map && first_key >= walk.seen.first && first_key + STEP - 1 <= walk.seen.last;
  }

  // A step is whole blocks of the pool. Each warp fetches some panels of one, and twins fetch one block each.
  static INLINE void copy_boxes(const Arguments& a, const Cursor& to, const Turn& turn, const Finder& finder) {
    constexpr int BLOCKS = TWINS ? 1 : STEP / BLOCK_TOKENS, WARPS_A_BLOCK = WARPGROUP / 32 / BLOCKS;
    const int warp = threadIdx.x / 32, first = BLOCK_TOKENS * (TWINS ? twin() : warp / WARPS_A_BLOCK);
    const int row = (turn.base - a.keys + finder.offset(kv_head(), turn.first_key + first)) / (2 * HEAD_DIM);
    threadIdx.x == 0 ? arrive_expecting(to.filled(), SLOT_BYTES) : arrive(to.filled());
    if (threadIdx.x % 32 != 0) return;
    const TensorMap& map = reinterpret_cast<const TensorMap&>(a.pool_map);
    for (int panel = warp % WARPS_A_BLOCK; panel < CHUNKS_EACH; panel += WARPS_A_BLOCK) {
      const uint32_t place = slot_address(to) + panel_offset<STEP>(first, 8 * panel);
      TWINS ? copy_box_to_twins(place, map, panel * PANEL_ROW_BYTES, row, to.filled())
            : copy_box(place, map, panel * PANEL_ROW_BYTES, row, to.filled());
    }
  }

  static INLINE void copy_tiles(const Arguments& a, Finder& finder, const Walk<STEP>& walk, Cursor ring) {
    for (int i = 0; i < 2 * walk.steps; i++) {
      const Turn turn(a, finder, walk, i);
      const Cursor to = ring.take_empty();
      comes_in_boxes(a, walk, turn.first_key) ? copy_boxes(a, to, turn, finder) : copy_chunks(to, turn, finder);
      __syncwarp();
    }
    // A block's shared memory must outlast all that is on its way there.
    for (int i = 0; i < SLOTS; i++) ring.take_empty();
  }

  // fp8 goes through registers to be widened. Each register is loaded again for
  // the next tile as soon as it is stored. Widened fp8 is never NaN, so slots
  // of keys that are not seen need no zeros.
  static INLINE void widen_tiles(const Arguments& a, Finder& finder, const Walk<STEP>& walk, Cursor ring) {
    constexpr int LOADS = KEYS_EACH * CHUNKS_EACH;
    const char* from[KEYS_EACH];
    const auto aim = [&](int turn_index) {
      const Turn turn(a, finder, walk, turn_index);
#pragma unroll
      for (int i = 0; i < KEYS_EACH; i++) from[i] = turn.chunks(finder, i);
    };
    const auto load = [&](int n) { return __ldcg(reinterpret_cast<const uint4*>(from[n / CHUNKS_EACH]) + n % CHUNKS_EACH * 8); };
    uint4 held[LOADS];
    aim(0);
#pragma unroll
    for (int n = 0; n < LOADS; n++) held[n] = load(n);
    // The two halves of a key's lanes store their chunks in opposite orders, to use all banks.
    const int lane = threadIdx.x % 8, swapped = lane / 4;
    for (int turn = 0; turn < 2 * walk.steps; turn++) {
      aim(min(turn + 1, 2 * walk.steps - 1));
      const Cursor to = ring.take_empty();
      const uint32_t mine = slot_address(to) + panel_offset<STEP>(threadIdx.x / 8, 2 * lane + swapped);
#pragma unroll
      for (int n = 0; n < LOADS; n++) {
        const uint32_t place = (n % CHUNKS_EACH * 2 * STEP + n / CHUNKS_EACH * 16) * PANEL_ROW_BYTES;
        const uint4 bytes = held[n];
        store_chunk(mine + place, widen_fp8(swapped ? bytes.z : bytes.x, swapped ? bytes.w : bytes.y));
        store_chunk((mine ^ CHUNK) + place, widen_fp8(swapped ? bytes.x : bytes.z, swapped ? bytes.y : bytes.w));
        held[n] = load(n);
      }
      arrive(to.filled());
    }
  }

  // One computing warpgroup.
  struct Consumer {
    Cursor ring;
    float4* exchange;
    int index;  // 0 or 1
    uint32_t held[HELD_DIMS ? HELD_DIMS / 16 : 1][4];  // As fragments.

    INLINE int warp() const { return threadIdx.x / 32 % 4; }
    INLINE int first_pair() const { return (HALVED ? twin() : index) * PAIRS; }
    INLINE int lane_pair() const { return first_pair() + 16 * warp() + threadIdx.x % 32 / 4; }
    INLINE int first_dim() const { return HALVED ? index * SLICE : 0; }
    INLINE uint32_t queries() const { return ring.barriers - BARRIERS + QUERIES + index * QUERY_BYTES; }

    INLINE void load_queries(const Arguments& a, const Tile& tile) {
      for (int row = threadIdx.x % WARPGROUP / 8; row < PAIRS; row += 16) {
        const bf16* from = a.q + pair_offset(a, tile, kv_head(), first_pair() + row, a.q_stride) + first_dim() + HELD_DIMS;
#pragma unroll
        for (int panel = 0; panel < (SLICE - HELD_DIMS) / 64; panel++) {
          const int chunk = 8 * panel + threadIdx.x % 8;
          copy_chunk(queries() + panel_offset<PAIRS>(row, chunk), from + 8 * chunk, true);
        }
      }
      commit_copies();
#pragma unroll
      for (int r = 0; r < 2; r++) {
        const bf16* from = a.q + pair_offset(a, tile, kv_head(), lane_pair() + 8 * r, a.q_stride) + first_dim();
#pragma unroll
        for (int i = 0; i < HELD_DIMS / 8; i++) held[i / 2][i % 2 * 2 + r] = *reinterpret_cast<const uint32_t*>(from + lane_dim<false>(i));
      }
      await_copies(0);
      publish_shared();
      sync_warps(1 + index, 4);
    }

    INLINE Cursor take(bool came_in_boxes) {
      const Cursor at = ring.take_filled();
      if (!came_in_boxes) publish_shared();
      return at;
    }

    static INLINE void give_back(const Cursor& at) {
      if (!TWINS) return at.give_back();
      if (threadIdx.x % 32 < 2) arrive_in_twin(at.emptied(), threadIdx.x % 32);
    }

    INLINE uint64_t describe_slice(const Cursor& at) const { return describe<STEP>(slot_address(at) + first_dim() * 2 * STEP); }

    INLINE Cursor start_scores(Scores& scores, bool in_boxes) {
      const Cursor at = take(in_boxes);
      uint32_t address = queries();
      // Otherwise the compiler keeps all their descriptions in registers between steps.
      asm volatile("" : "+r"(address));
      const uint64_t q = describe<PAIRS>(address), k = describe_slice(at);
      begin_products();
      if constexpr (HELD_DIMS > 0) {
#pragma unroll
        for (int d = 0; d < HELD_DIMS / 16; d++) start_product(scores, held[d], k + column_offset<STEP>(d), d > 0);
      }
#pragma unroll
      for (int d = HELD_DIMS / 16; d < SLICE / 16; d++) {
        start_product(scores, q + column_offset<PAIRS>(d - HELD_DIMS / 16), k + column_offset<STEP>(d), d > 0);
      }
      commit_products();
      return at;
    }

    INLINE Cursor start_values(float (&out)[SLICE / 8][4], const Weights& weights, bool in_boxes) {
      const Cursor at = take(in_boxes);
      const uint64_t v = describe_slice(at);
      begin_products();
#pragma unroll
      for (int n = 0; n < STEP / 16; n++) start_product(out, weights[n], v + n * PANEL_ROW_BYTES);
      commit_products();
      return at;
    }

    // Steps use two buffers by turns, so that one barrier a step is enough.
    INLINE void add_halves(Scores& scores, int step) const {
      constexpr int HALF = WARPGROUP * STEP / 8;
      float4* buffer = exchange + step % 2 * 2 * HALF + threadIdx.x % WARPGROUP;
#pragma unroll
      for (int n = 0; n < STEP / 8; n++) buffer[index * HALF + n * WARPGROUP] = {scores[n][0], scores[n][1], scores[n][2], scores[n][3]};
      sync_warps(3 + warp(), 2);
#pragma unroll
      for (int n = 0; n < STEP / 8; n++) {
        const float4 other = buffer[(1 - index) * HALF + n * WARPGROUP];
        scores[n][0] += other.x, scores[n][1] += other.y, scores[n][2] += other.z, scores[n][3] += other.w;
      }
    }

    // The tensor cores work on a step's scores while the weights of the step before are
    // rescaled, and on that step's values while the scores are weighed.
    INLINE void attend(const Arguments& a, Sums& sums, const Weigher& weigher, const Walk<STEP>& walk) {
      Scores scores = {};
      Tally tally;
      Weights packed, scaled;
      const auto weigh = [&](const Cursor& keys, int step) {
        give_back(keys);
        if constexpr (HALVED) add_halves(scores, step);
        tally = weigher.weigh(scores, walk.key(step), a.scale_log2);
        pack_weights(packed, scores);
      };
      const auto start_adding = [&](int step) {
        if (step > 0) sums.move_to(walk.key(step));
        Rescaling(sums.segment, tally).apply(sums.out, scaled, packed);
        return start_values(sums.out, scaled, comes_in_boxes(a, walk, walk.key(step)));
      };
      const Cursor first_keys = start_scores(scores, false);
      await_products<0>(scores);
      weigh(first_keys, 0);
      for (int step = 1; step < walk.steps; step++) {
        const Cursor keys = start_scores(scores, comes_in_boxes(a, walk, walk.key(step)));
        const Cursor values = start_adding(step - 1);
        await_products<1>(scores);
        weigh(keys, step);
        await_products<0>(sums.out);
        give_back(values);
      }
      const Cursor last_values = start_adding(walk.steps - 1);
      await_products<0>(sums.out);
      give_back(last_values);
    }

    INLINE void run(const Arguments& a, const Tile& tile, const Walk<STEP>& walk) {
      Sums sums{a, tile, kv_head(), lane_pair(), first_dim()};
      if (walk.steps > 0) {
        const Weigher weigher(a, tile, lane_pair());
        load_queries(a, tile);
        attend(a, sums, weigher, walk);
      }
      sums.finish(walk.seen);
    }
  };

  static INLINE void run(const Arguments& a) {
    extern __shared__ __align__(1024) char shared[];
    release_next();
    const Tile tile = find_tile<false>(a, blockIdx.y);
    if (tile.pairs == 0) return await_inputs();
    const Walk<STEP> walk(a, tile);
    const Cursor ring{shared_address(shared + BARRIERS), SLOTS};
    ring.open(WARPGROUP, (TWINS ? 4 : 2) * WARPGROUP / 32);
    if (TWINS) meet_twin();
    await_inputs();
    // The shuffle tells the compiler that a warp agrees on its role.
    const int role = __shfl_sync(ALL_LANES, threadIdx.x / WARPGROUP, 0);
    if (role == 0) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COPYING_REGISTERS));
      Finder finder(a, tile, walk.seen);
      if (walk.steps > 0) FP8 ? widen_tiles(a, finder, walk, ring) : copy_tiles(a, finder, walk, ring);
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COMPUTING_REGISTERS));
      Consumer{ring, reinterpret_cast<float4*>(shared + EXCHANGE), role - 1}.run(a, tile, walk);
    }
  }
};

#define HOPPER_ATTENTION(name, ...) \
  KERNEL __launch_bounds__(3 * WARPGROUP, 1) name(const __grid_constant__ Arguments a) { HopperAttention<__VA_ARGS__>::run(a); }

HOPPER_ATTENTION(attention_hopper_256, 256, false, false)
HOPPER_ATTENTION(attention_hopper_512, 512, false, false)
HOPPER_ATTENTION(attention_hopper_512_twins, 512, false, true)
HOPPER_ATTENTION(attention_hopper_256_fp8, 256, true, false)
HOPPER_ATTENTION(attention_hopper_512_fp8, 512, true, false)
#endif
