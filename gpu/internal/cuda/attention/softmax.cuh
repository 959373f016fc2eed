// The softmax of a warp's 16 pairs. Each lane follows two of them: one pair, and
// the eighth after it.
//
// Peaks are whole numbers, so moving weights from one peak to another multiplies
// by a power of two, and rounds nothing. Intrinsics spell out every operation that
// the compiler might otherwise fuse in one kernel and not in another.
#pragma once

#include "work.cuh"

// Stands for the peak of no scores. It is finite so that differences are not NaN.
constexpr float NO_PEAK = -1e30f;
// A running peak stays until a step's is this far above it, so that sums are seldom rescaled.
constexpr float PEAK_SLACK = 8;

INLINE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// What the weights of one step, or of several, are relative to and add up to.
struct Tally {
  float peak[2] = {NO_PEAK, NO_PEAK};
  float sum[2] = {};  // Of this lane's columns only.

  // Returns the sum over all columns. A whole warp calls it.
  INLINE float whole_sum(int r) const {
    const float half = __fadd_rn(sum[r], __shfl_xor_sync(ALL_LANES, sum[r], 1));
    return __fadd_rn(half, __shfl_xor_sync(ALL_LANES, half, 2));
  }
};

// Turns scores into weights. It needs nothing from earlier steps.
struct Weigher {
  KeyRange visible[2];

  INLINE Weigher(const Arguments& a, const Tile& t, int pair) : visible{visible_keys(a, t, pair), visible_keys(a, t, pair + 8)} {}

  // Weighs the 8N keys of a step in place, for the first of the lane's PAIRS or for both.
  template <int PAIRS = 2, int N>
  INLINE Tally weigh(float (&scores)[N][4], int first_key, float scale_log2) const {
    if (first_key < visible[1].first || first_key + 8 * N - 1 > visible[0].last) mask(scores, first_key);
    Tally step;
#pragma unroll
    for (int r = 0; r < PAIRS; r++) {
      float top = -INFINITY;
#pragma unroll
      for (int n = 0; n < N; n++) top = fmaxf(top, fmaxf(scores[n][2 * r], scores[n][2 * r + 1]));
      top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 1));
      top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 2));
      step.peak[r] = fmaxf(NO_PEAK, ceilf(__fmul_rn(top, scale_log2)));
#pragma unroll
      for (int i = 0; i < 2 * N; i++) {
        float& score = scores[i / 2][2 * r + i % 2];
        score = fast_exp2(__fmaf_rn(score, scale_log2, -step.peak[r]));
        step.sum[r] += score;
      }
    }
    return step;
  }

  template <int N>
  INLINE void mask(float (&scores)[N][4], int first_key) const {
#pragma unroll
    for (int i = 0; i < 4 * N; i++) {
      const int key = first_key + threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2;
      const KeyRange& range = visible[i / 2 % 2];
      if (key < range.first || key > range.last) scores[i / 4][i % 4] = -INFINITY;
    }
  }
};

// Rounds weights into A fragments, one for each 16 keys. Words 0 and 2 are the first pair's.
template <int N>
INLINE void pack_weights(uint32_t (&packed)[N / 2][4], const float (&weights)[N][4]) {
#pragma unroll
  for (int i = 0; i < 2 * N; i++) packed[i / 4][i % 4] = pack_bf16(weights[i / 2][i % 2 * 2], weights[i / 2][i % 2 * 2 + 1]);
}

// Adds one step to the tally of its segment, and then brings the step's weights and
// the segment's weighted values to the same peak.
struct Rescaling {
  float earlier[2];     // The factor for the weighted values so far.
  uint32_t current[2];  // The factor for the step's weights, twice as bf16.

  INLINE Rescaling(Tally& segment, const Tally& step) {
#pragma unroll
    for (int r = 0; r < 2; r++) {
      const float peak = step.peak[r] > segment.peak[r] + PEAK_SLACK ? step.peak[r] : segment.peak[r];
      const float factor = fast_exp2(step.peak[r] - peak);
      earlier[r] = fast_exp2(segment.peak[r] - peak);
      current[r] = pack_bf16(factor, factor);
      segment.peak[r] = peak;
      segment.sum[r] = __fmaf_rn(step.sum[r], factor, __fmul_rn(segment.sum[r], earlier[r]));
    }
  }

  template <int FRAGMENTS>
  INLINE void scale_weights(uint32_t (&scaled)[FRAGMENTS][4], const uint32_t (&packed)[FRAGMENTS][4]) const {
    constexpr uint32_t MINUS_ZEROS = 0x80008000u;
#pragma unroll
    for (int i = 0; i < 4 * FRAGMENTS; i++) {
      asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(scaled[i / 4][i % 4]) : "r"(packed[i / 4][i % 4]), "r"(current[i % 2]), "r"(MINUS_ZEROS));
    }
  }

  template <int N, int FRAGMENTS>
  INLINE void apply(float (&out)[N][4], uint32_t (&scaled)[FRAGMENTS][4], const uint32_t (&packed)[FRAGMENTS][4]) const {
    scale_weights(scaled, packed);
    // The factors are nearly always one. For a few values the test costs more than it saves.
    if (N > 4 && __all_sync(ALL_LANES, earlier[0] == 1 && earlier[1] == 1)) return;
#pragma unroll
    for (int i = 0; i < 4 * N; i++) out[i / 4][i % 4] *= earlier[i / 2 % 2];
  }
};
