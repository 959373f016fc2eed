// The warps of attention_decode.cu that weigh the values and store the results.
#pragma once

#include "decode.cuh"

// A warp that adds up the weighted values for one slice of the head, and stores that slice.
template <class Shape>
struct Adder {
  static constexpr int HEAD_DIM = Shape::HEAD_DIM, GROUPS = Shape::GROUPS, STEP = Shape::STEP, BLOCKS = Shape::BLOCKS;
  static constexpr bool FP8 = Shape::FP8;
  using Block = typename Shape::Block;

  const Arguments& a;
  Pipeline<Shape>& rings;

  // An adder's weighted values: 16 elements of the head by eight pairs in each fragment.
  static constexpr int FRAGMENTS = Shape::SLICE / 16;
  using Sums = float[GROUPS][FRAGMENTS][4];

  // Adds a step's weighted values. from is the lane's address for ldmatrix in the first 16 values.
  static INLINE void add_step(Sums& sums, const StepWeights<Shape>& step, uint32_t from) {
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
      const float2 earlier = *reinterpret_cast<const float2*>(step.earlier + 8 * group + lane_column());
#pragma unroll
      for (int i = 0; i < 4 * FRAGMENTS; i++) sums[group][i / 4][i % 4] *= i % 2 ? earlier.y : earlier.x;
    }
#pragma unroll
    for (int block = 0; block < BLOCKS; block++) {
      uint2 packed[GROUPS];
#pragma unroll
      for (int group = 0; group < GROUPS; group++) packed[group] = step.fragments[group][block][lane()];
      const auto add = [&](int n, const uint32_t (&v)[4]) {
#pragma unroll
        for (int group = 0; group < GROUPS; group++) multiply_add(sums[group][n], v, packed[group].x, packed[group].y);
      };
#pragma unroll
      for (int d = 0; d < Shape::SLICE * Shape::ELEMENT_BYTES / 32; d++) {
        uint32_t v[4];
        load_transposed(v, Block::along(from, 32 * d) + block * Block::BYTES);
        if constexpr (FP8) {
          add(2 * d, {widen_fp8<0, 2>(v[0]), widen_fp8<1, 3>(v[0]), widen_fp8<0, 2>(v[1]), widen_fp8<1, 3>(v[1])});
          add(2 * d + 1, {widen_fp8<0, 2>(v[2]), widen_fp8<1, 3>(v[2]), widen_fp8<0, 2>(v[3]), widen_fp8<1, 3>(v[3])});
        } else {
          add(d, {v[0], v[2], v[1], v[3]});
        }
      }
    }
  }

  // One of the pairs that an adder's lane holds, over the segments of a job.
  struct Outcome {
    Total total;
    float sums[FRAGMENTS][2] = {};
  };
  using Outcomes = Outcome[2 * GROUPS];

  // Returns which element of the slice a lane holds in the first or second half of a fragment.
  static INLINE int dim_of(int fragment, int half) { return 16 * fragment + (FP8 ? 2 * lane_row() + half : lane_row() + 8 * half); }

  // Ends the segment that holds a key: a split writes it for attention_merge, and a whole tile adds it to its outcomes.
  // last is the segment's last step, or null if it has none. The lanes' sums add up as in Tally::whole_sum.
  INLINE void end_segment(Outcomes& outcomes, const Sums& sums, const StepWeights<Shape>* last, const Job<STEP>& job, int key, int first_dim) const {
#pragma unroll
    for (int i = 0; i < 2 * GROUPS; i++) {
      const int pair = i / 2 * 8 + lane_column() + i % 2;
      if (pair >= job.tile.pairs) continue;
      const float4 lanes = last ? *reinterpret_cast<const float4*>(last->lane_sums[pair]) : float4{};
      const float2 tally = {last ? last->peak[pair] : NO_PEAK, (lanes.x + lanes.y) + (lanes.z + lanes.w)};
      const auto element = [&](int n) { return sums[i / 2][n / 2][n % 2 * 2 + i % 2]; };
      if (job.tile.splits > 1) {
        float* to = partial_result(a, partial_slot(a, job.tile, key), job.kv_head, pair);
#pragma unroll
        for (int n = 0; n < 2 * FRAGMENTS; n++) to[first_dim + dim_of(n / 2, n % 2)] = element(n);
        if (first_dim == 0 && lane_row() == 0) *reinterpret_cast<float2*>(to + HEAD_DIM) = tally;
      } else {
        const Total::Factors factors = outcomes[i].total.add(tally.x, tally.y);
#pragma unroll
        for (int n = 0; n < 2 * FRAGMENTS; n++) outcomes[i].sums[n / 2][n % 2] = factors.add(outcomes[i].sums[n / 2][n % 2], element(n));
      }
    }
  }

  INLINE void store_answers(const Outcomes& outcomes, const Job<STEP>& job, int first_dim) const {
#pragma unroll
    for (int i = 0; i < 2 * GROUPS; i++) {
      const int pair = i / 2 * 8 + lane_column() + i % 2;
      if (pair >= job.tile.pairs) continue;
      bf16* to = a.out + pair_offset(a, job.tile, job.kv_head, pair, a.out_stride) + first_dim;
      const float share = outcomes[i].total.share(a);
#pragma unroll
      for (int n = 0; n < 2 * FRAGMENTS; n++) to[dim_of(n / 2, n % 2)] = __float2bfloat16_rn(outcomes[i].sums[n / 2][n % 2] * share);
    }
  }

  INLINE void run(int adder) {
    const int first_dim = adder * Shape::SLICE;
    const uint32_t mine = Block::lane_offset(first_dim * Shape::ELEMENT_BYTES);
    await_inputs();
    rings.each_job([&](const LanePlan<STEP>& job) {
      Outcomes outcomes;
      // A new segment needs no clearing: its first factor for the earlier values is zero.
      Sums sums = {};
      for (int step = 0; step < job.walk.steps; step++) {
        const Cursor from = rings.values.take_filled(), weighed = rings.weights.take_filled();
        add_step(sums, rings.shared.weights[weighed.slot], rings.value_slot(from.slot) + mine);
        from.give_back();
        if (step + 1 == job.walk.steps || starts_segment(a, job.walk.key(step + 1))) {
          end_segment(outcomes, sums, &rings.shared.weights[weighed.slot], job, job.walk.key(step), first_dim);
        }
        weighed.give_back();
      }
      // Without fixed segments attention_merge reads a partial result from every split, so one with
      // no keys writes an empty one. With them it reads one for each segment.
      if (job.walk.steps == 0 && !a.fixed_segments) end_segment(outcomes, sums, nullptr, job, 0, first_dim);
      if (job.tile.splits == 1) store_answers(outcomes, job, first_dim);
    });
  }
};
