// Attention with warp-level matrix instructions, for sm_80 and later.
//
// A block streams a step's keys and then its values through a ring in shared memory
// (steps.cuh). Each warp takes 16 pairs and a slice of the head. Warps that share pairs
// divide the scoring among them and exchange the scores. Each then computes the same
// softmax, and weighs its own slice of the values. attention_window.cu borrows the scoring.
#pragma once

#include "results.cuh"
#include "steps.cuh"

// Adds a step's weighted values to out. from is the lane's address for ldmatrix in
// the first 16 values, which lie PITCH bytes apart.
template <int PITCH, int N, int FRAGMENTS>
INLINE void add_values(float (&out)[N][4], const uint32_t (&packed)[FRAGMENTS][4], uint32_t from) {
#pragma unroll
  for (int n = 0; n < FRAGMENTS; n++) {
#pragma unroll
    for (int d = 0; d < N / 2; d++) {
      uint32_t v[4];
      load_transposed(v, from + n * 16 * PITCH + d * 32);
      multiply_add(out[2 * d], packed[n], v[0], v[1]);
      multiply_add(out[2 * d + 1], packed[n], v[2], v[3]);
    }
  }
}

template <int HEAD_DIM, int PAIR_WARPS, int DIM_WARPS, bool FP8, template <class, int> class RingKind>
struct WarpAttention {
  using Layout = StepLayout<HEAD_DIM, FP8>;
  static constexpr int STEP = Layout::STEP, PADDED_DIM = Layout::PADDED_DIM;
  static constexpr int SLICE = PADDED_DIM / DIM_WARPS;
  // Head size 72 serves only images, and head size 256 only windows.
  static constexpr bool SEGMENTED = HEAD_DIM != 72 && HEAD_DIM != 256;
  // A score is the sum of CHAINS chains. Of the warps that share pairs, SCORERS each
  // take one chain for SCORED_KEYS keys.
  static constexpr int CHAINS = HEAD_DIM == 512 ? 2 : 1, CHAIN_DIM = PADDED_DIM / CHAINS;
  static constexpr int SCORERS = DIM_WARPS < CHAINS * STEP / 16 ? DIM_WARPS : CHAINS * STEP / 16;
  static constexpr int SCORED_KEYS = STEP * CHAINS / SCORERS;
  static constexpr int EXCHANGE_BYTES = DIM_WARPS > 1 ? PAIR_WARPS * CHAINS * 16 * STEP * sizeof(float) : 0;

  // Only wide tiles have neighbours that will read the same keys later.
  using Copier = StepCopier<Layout, 32 * PAIR_WARPS * DIM_WARPS, PAIR_WARPS == 1>;
  using Ring = RingKind<Copier, EXCHANGE_BYTES>;
  static constexpr int THREADS = Copier::THREADS;
  // These describe a step as the ring hands it over, which may be after widening it.
  static constexpr bool TAKES_FP8 = Ring::Taken::FP8;
  static constexpr int PITCH = Ring::Taken::PITCH, ELEMENT_BYTES = Ring::Taken::ELEMENT_BYTES;

  using Scores = float[STEP / 8][4];
  using Queries = uint32_t[CHAIN_DIM / 16][4];

  static INLINE int pair_warp() { return threadIdx.x / 32 / DIM_WARPS; }
  static INLINE int dim_warp() { return threadIdx.x / 32 % DIM_WARPS; }
  static INLINE int lane_pair() { return 16 * pair_warp() + threadIdx.x % 32 / 4; }

  // head_of(pair) returns where a pair's query starts.
  template <class HeadOf>
  static INLINE void load_queries(Queries& q, const Tile& tile, HeadOf head_of) {
#pragma unroll
    for (int r = 0; r < 2; r++) {
      const bf16* from = head_of(lane_pair() + 8 * r) + dim_warp() % CHAINS * CHAIN_DIM;
      // A decoding row seldom has over eight pairs, and its block waits for these loads.
      const bool wanted = PAIR_WARPS > 1 || 8 * r < tile.pairs;
#pragma unroll
      for (int i = 0; i < CHAIN_DIM / 8; i++) {
        q[i / 2][i % 2 * 2 + r] = wanted && 8 * i < HEAD_DIM ? *reinterpret_cast<const uint32_t*>(from + lane_dim<FP8>(i)) : 0;
      }
    }
  }

  // Adds one chain for each of 8N keys.
  template <int N>
  static INLINE void add_chain(float (&scores)[N][4], const Queries& q, uint32_t keys) {
    const int lane = threadIdx.x % 32;
    keys += (lane % 8 + lane / 16 * 8) * PITCH + lane / 8 % 2 * CHUNK;
#pragma unroll
    for (int d = 0; d < CHAIN_DIM * ELEMENT_BYTES / 32; d++) {
#pragma unroll
      for (int n = 0; n < N; n += 2) {
        uint32_t k[4];
        load_matrices(k, keys + n * 8 * PITCH + d * 32);
        if constexpr (TAKES_FP8) {
#pragma unroll
          for (int i = 0; i < 4; i++) multiply_add(scores[n + i / 2], q[2 * d + i % 2], widen_fp8<0, 1>(k[i]), widen_fp8<2, 3>(k[i]));
        } else {
          multiply_add(scores[n], q[d], k[0], k[1]);
          multiply_add(scores[n + 1], q[d], k[2], k[3]);
        }
      }
    }
  }

  // Returns where this lane's scores lie for one chain and the n-th eight keys.
  static INLINE float4& exchanged(int chain, int n) {
    extern __shared__ float4 exchange[];
    return exchange[((pair_warp() * CHAINS + chain) * (STEP / 8) + n) * 32 + threadIdx.x % 32];
  }

  static INLINE uint32_t slots_address() {
    extern __shared__ float4 exchange[];
    return shared_address(exchange) + EXCHANGE_BYTES;
  }

  // Does this warp's part of the scoring. After a barrier, collect_scores completes it.
  static INLINE void start_scores(Scores& scores, const Queries& q, uint32_t keys) {
    if constexpr (DIM_WARPS == 1) {
      add_chain(scores, q, keys);
    } else if (dim_warp() < SCORERS) {
      const int chain = dim_warp() % CHAINS, first = dim_warp() / CHAINS * SCORED_KEYS;
      float part[SCORED_KEYS / 8][4] = {};
      add_chain(part, q, keys + first * PITCH + chain * CHAIN_DIM * ELEMENT_BYTES);
#pragma unroll
      for (int n = 0; n < SCORED_KEYS / 8; n++) exchanged(chain, first / 8 + n) = {part[n][0], part[n][1], part[n][2], part[n][3]};
    }
  }

  static INLINE void collect_scores(Scores& scores) {
    if constexpr (DIM_WARPS > 1) {
#pragma unroll
      for (int n = 0; n < STEP / 8; n++) {
        float4 sum = exchanged(0, n);
        if constexpr (CHAINS == 2) {
          const float4 second = exchanged(1, n);
          sum = {sum.x + second.x, sum.y + second.y, sum.z + second.z, sum.w + second.w};
        }
        scores[n][0] = sum.x, scores[n][1] = sum.y, scores[n][2] = sum.z, scores[n][3] = sum.w;
      }
    }
  }

  static INLINE void run(const Arguments& a) {
    static_assert(!TAKES_FP8, "only the scoring can widen in registers");
    release_next();
    const Tile tile = find_tile<false>(a, blockIdx.y);
    if (tile.pairs == 0) return await_inputs();
    const Walk<STEP> walk(a, tile);
    const Weigher weigher(a, tile, lane_pair());
    Ring ring{{a, tile, walk}, slots_address()};
    ring.start(OldKeys(a, tile));
    await_inputs();
    Queries q;
    load_queries(q, tile, [&](int pair) { return a.q + pair_offset(a, tile, blockIdx.x, pair, a.q_stride); });

    const bool has_pairs = 16 * pair_warp() < tile.pairs;
    const uint32_t lane_values = threadIdx.x % 16 * PITCH + threadIdx.x % 32 / 16 * CHUNK + dim_warp() * SLICE * ELEMENT_BYTES;
    Results<HEAD_DIM, SLICE / 8, SEGMENTED> results{a, tile, static_cast<int>(blockIdx.x), lane_pair(), dim_warp() * SLICE};
    for (int step = 0; step < walk.steps; step++) {
      if (has_pairs && step > 0) results.move_to(walk.key(step));
      Scores scores = {};
      const uint32_t keys = ring.template take<KEYS>();
      if (has_pairs) start_scores(scores, q, keys);
      const uint32_t values = ring.template take<VALUES>();
      if (!has_pairs) continue;
      collect_scores(scores);
      const Rescaling rescaling(results.segment, weigher.weigh(scores, walk.key(step), a.scale_log2));
      uint32_t packed[STEP / 16][4];
      pack_weights(packed, scores);
      rescaling.apply(results.out, packed, packed);
      add_values<PITCH>(results.out, packed, values + lane_values);
    }
    if (has_pairs) results.finish(walk.seen);
  }
};

// RESIDENT is how many blocks must fit in a multiprocessor's registers.
#define WARP_ATTENTION(name, RESIDENT, ...)                                                                             \
  KERNEL __launch_bounds__((WarpAttention<__VA_ARGS__>::THREADS), RESIDENT) name(const __grid_constant__ Arguments a) { \
    WarpAttention<__VA_ARGS__>::run(a);                                                                                 \
  }
