// The warps of attention_decode.cu that turn keys into weights: the scorers and the weigher.
#pragma once

#include "decode.cuh"

// A warp that multiplies 16 of each step's keys by the tile's queries, over one chain of the head.
template <class Shape>
struct Scorer {
  static constexpr int GROUPS = Shape::GROUPS, STEP = Shape::STEP, BLOCKS = Shape::BLOCKS;
  static constexpr bool FP8 = Shape::FP8;
  using Block = typename Shape::Block;

  const Arguments& a;
  Pipeline<Shape>& rings;

  // The queries of one chain, as B fragments.
  using Queries = uint32_t[GROUPS][Shape::CHAIN_DIM / 16][2];

  INLINE void load_queries(Queries& q, const Tile& tile, int chain) {
    const Cursor at = rings.queries.take_filled();
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
      const int pair = 8 * group + lane_row();
      const bf16* from = rings.shared.queries[pair] + chain * Shape::CHAIN_DIM;
#pragma unroll
      for (int i = 0; i < Shape::CHAIN_DIM / 8; i++) {
        q[group][i / 2][i % 2] = pair < tile.pairs ? *reinterpret_cast<const uint32_t*>(from + lane_dim<FP8>(i)) : 0;
      }
    }
    at.give_back();
  }

  // Adds one chain for each of 16 keys. from is the lane's address for ldmatrix.
  static INLINE void add_chain(float (&sums)[GROUPS][4], const Queries& q, uint32_t from) {
    const auto add = [&](int n, const uint32_t (&k)[4]) {
#pragma unroll
      for (int group = 0; group < GROUPS; group++) multiply_add(sums[group], k, q[group][n][0], q[group][n][1]);
    };
#pragma unroll
    for (int d = 0; d < Shape::CHAIN_DIM * Shape::ELEMENT_BYTES / 32; d++) {
      uint32_t k[4];
      load_matrices(k, Block::along(from, 32 * d));
      if constexpr (FP8) {
        add(2 * d, {widen_fp8<0, 1>(k[0]), widen_fp8<0, 1>(k[1]), widen_fp8<2, 3>(k[0]), widen_fp8<2, 3>(k[1])});
        add(2 * d + 1, {widen_fp8<0, 1>(k[2]), widen_fp8<0, 1>(k[3]), widen_fp8<2, 3>(k[2]), widen_fp8<2, 3>(k[3])});
      } else {
        add(d, k);
      }
    }
  }

  INLINE void run(int scorer) {
    const int block = scorer % BLOCKS, chain = scorer / BLOCKS;
    const uint32_t mine = block * Block::BYTES + Block::lane_offset(chain * Shape::CHAIN_DIM * Shape::ELEMENT_BYTES);
    rings.each_job([&](const LanePlan<STEP>& job) {
      Queries q;
      load_queries(q, job.tile, chain);
      for (int step = 0; step < job.walk.steps; step++) {
        float sums[GROUPS][4] = {};
        const Cursor from = rings.keys.take_filled();
        add_chain(sums, q, rings.key_slot(from.slot) + mine);
        from.give_back();
        const Cursor to = rings.scores.take_empty();
#pragma unroll
        for (int i = 0; i < 4 * GROUPS; i++) {
          const int pair = i / 4 * 8 + lane_column() + i % 2, key = block * BLOCK_TOKENS + i / 2 % 2 * 8 + lane_row();
          rings.shared.scores[to.slot][chain][pair][key] = sums[i / 4][i % 4];
        }
        hand_over(to);
      }
    });
  }
};

// The warp that does the softmax. It masks each step's scores and turns them into weights,
// and keeps the running peak and sum of their segment.
template <class Shape>
struct StepWeigher {
  static constexpr int GROUPS = Shape::GROUPS, STEP = Shape::STEP, BLOCKS = Shape::BLOCKS;

  const Arguments& a;
  Pipeline<Shape>& rings;

  // Reads a step's scores as softmax.cuh wants them, with a pair to a row.
  INLINE void collect_scores(float (&step)[STEP / 8][4]) {
    const Cursor from = rings.scores.take_filled();
#pragma unroll
    for (int i = 0; i < GROUPS * STEP / 8; i++) {
      const int group = i % GROUPS, n = i / GROUPS;
      const auto chain = [&](int c) { return *reinterpret_cast<const float2*>(&rings.shared.scores[from.slot][c][8 * group + lane_row()][8 * n + lane_column()]); };
      float2 sum = chain(0);
      if constexpr (Shape::CHAINS == 2) sum = {sum.x + chain(1).x, sum.y + chain(1).y};
      step[n][2 * group] = sum.x;
      step[n][2 * group + 1] = sum.y;
    }
    from.give_back();
  }

  INLINE void run() {
    rings.each_job([&](const LanePlan<STEP>& job) {
      Tally segment;
      for (int step = 0; step < job.walk.steps; step++) {
        if (starts_segment(a, job.walk.key(step))) segment = Tally();
        float scored[STEP / 8][4] = {};
        collect_scores(scored);
        const Rescaling rescaling(segment, job.weigher.template weigh<GROUPS>(scored, job.walk.key(step), a.scale_log2));
        uint32_t packed[BLOCKS][4];
        pack_weights(packed, scored);
        rescaling.scale_weights(packed, packed);
        const Cursor to = rings.weights.take_empty();
        StepWeights<Shape>& out = rings.shared.weights[to.slot];
#pragma unroll
        for (int group = 0; group < GROUPS; group++) {
          const int pair = 8 * group + lane_row();
#pragma unroll
          for (int n = 0; n < BLOCKS; n++) out.fragments[group][n][lane()] = {packed[n][group], packed[n][group + 2]};
          out.lane_sums[pair][lane() % 4] = segment.sum[group];
          if (lane() % 4 == 0) out.earlier[pair] = rescaling.earlier[group], out.peak[pair] = segment.peak[group];
        }
        hand_over(to);
      }
    });
  }
};
