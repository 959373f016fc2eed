// What becomes of the weighted values at the end of a segment.
//
// A split tile writes each segment as a partial result, for attention_merge. A whole
// tile adds its segments up itself, in a spill slot.
#pragma once

#include "softmax.cuh"
#include "spill.cuh"

// The segments of one pair so far.
struct Total {
  // The peak stays until a segment's is this far above it, so that a spill is hardly ever rescaled.
  static constexpr float SLACK = 32;

  float peak = NO_PEAK, sum = 0;

  // The factors for the total's weighted values, and for a new segment's.
  struct Factors {
    float earlier, current;

    INLINE float add(float total, float segment) const { return add_as_memory(__fmul_rn(total, earlier), __fmul_rn(segment, current)); }
  };

  INLINE Factors add(float segment_peak, float segment_sum) {
    const float top = segment_peak > peak + SLACK ? segment_peak : peak;
    const Factors factors{fast_exp2(peak - top), fast_exp2(segment_peak - top)};
    peak = top;
    sum = factors.add(sum, segment_sum);
    return factors;
  }

  // Returns what turns the weighted values into the answer.
  INLINE float share(const Arguments& a) const { return sum == 0 ? 0 : __fmul_rn(__frcp_rn(sum), a.value_scale); }
};

INLINE float* partial_result(const Arguments& a, int slot, int kv_head, int pair) {
  return a.partials + ((slot * a.kv_heads + kv_head) * a.slot_pairs + pair) * (a.head_dim + PARTIAL_EXTRA);
}

// Returns the slot of a split's partial result for the segment that holds a key.
INLINE int partial_slot(const Arguments& a, const Tile& t, int key) { return t.first_slot + (a.fixed_segments ? segment_count(key + 1) - 1 : t.split); }

// A lane holds two pairs of adjacent elements in every 16 of a head. This returns
// where its i-th pair starts. ldmatrix deals out bytes in fours, so with fp8
// operands the lane's elements are INTERLEAVED differently.
template <bool INTERLEAVED>
INLINE int lane_dim(int i) {
  const int t = threadIdx.x % 4;
  return INTERLEAVED ? i / 2 * 16 + 4 * t + i % 2 * 2 : 8 * i + 2 * t;
}

// A warp's 8N elements of each of its pairs' heads, from first_dim on. A kernel that
// serves only windows or images is not SEGMENTED, which saves it registers.
template <int HEAD_DIM, int N, bool SEGMENTED>
struct Results {
  static constexpr int STORED = HEAD_DIM / 8 < N ? HEAD_DIM / 8 : N;
  static_assert(N * 32 * sizeof(float4) <= SPILL_BYTES);

  const Arguments& a;
  const Tile& tile;
  const int kv_head, pair, first_dim;
  float out[N][4] = {};  // The segment's weighted values.
  Tally segment;
  Total totals[2];  // Of the segments before it, whose weighted values are in the spill.
  Spill spill;

  // Comes before each step of a walk but the first, and ends the segment if the step begins
  // another. out needs no clearing: with no peak, the next Rescaling multiplies it by zero.
  INLINE void move_to(int key) {
    if (!SEGMENTED || !starts_segment(a, key)) return;
    tile.splits > 1 ? store_partial(key - 1) : add_to_spill();
    segment = Tally();
  }

  // Ends the walk over these keys.
  INLINE void finish(KeyRange seen) {
    if (SEGMENTED && tile.splits > 1) {
      // A block may have got no fixed segment. Any other share has its partial result, even if empty.
      if (!a.fixed_segments || seen.last >= seen.first) store_partial(seen.last);
      return;
    }
    const Total::Factors factors[2] = {count_segment(0), count_segment(1)};
    if (spill.is_taken()) add_from_spill(factors);
    store_answer();
    if (spill.is_taken()) spill.release(a);
  }

  INLINE float2 elements(int r, int i) const { return {out[i][2 * r], out[i][2 * r + 1]}; }

  // Writes the segment that holds a key.
  INLINE void store_partial(int key) const {
    const int slot = partial_slot(a, tile, key);
    const float sums[2] = {segment.whole_sum(0), segment.whole_sum(1)};
#pragma unroll
    for (int r = 0; r < 2; r++) {
      if (pair + 8 * r >= tile.pairs) continue;
      float* to = partial_result(a, slot, kv_head, pair + 8 * r);
#pragma unroll
      for (int i = 0; i < STORED; i++) *reinterpret_cast<float2*>(to + first_dim + lane_dim<false>(i)) = elements(r, i);
      if (first_dim == 0 && threadIdx.x % 4 == 0) *reinterpret_cast<float2*>(to + HEAD_DIM) = {segment.peak[r], sums[r]};
    }
  }

  INLINE void store_answer() const {
#pragma unroll
    for (int r = 0; r < 2; r++) {
      if (pair + 8 * r >= tile.pairs) continue;
      bf16* to = a.out + pair_offset(a, tile, kv_head, pair + 8 * r, a.out_stride) + first_dim;
      const float share = totals[r].share(a);
#pragma unroll
      for (int i = 0; i < STORED; i++) {
        *reinterpret_cast<uint32_t*>(to + lane_dim<false>(i)) = pack_bf16(elements(r, i).x * share, elements(r, i).y * share);
      }
    }
  }

  INLINE Total::Factors count_segment(int r) { return totals[r].add(segment.peak[r], segment.whole_sum(r)); }

  // Leaves the adding to the memory system, so that the warp waits for no load.
  INLINE void add_to_spill() {
    const Total::Factors factors[2] = {count_segment(0), count_segment(1)};
    if (!spill.is_taken()) {
      spill.take(a);
#pragma unroll
      for (int n = 0; n < N; n++) spill.store(a, n, {out[n][0], out[n][1], out[n][2], out[n][3]});
      return;
    }
    if (factors[0].earlier != 1 || factors[1].earlier != 1) {
#pragma unroll 2
      for (int n = 0; n < N; n++) spill.store(a, n, scaled(spill.load(a, n), factors[0].earlier, factors[1].earlier));
    }
#pragma unroll
    for (int n = 0; n < N; n++) spill.add(a, n, scaled({out[n][0], out[n][1], out[n][2], out[n][3]}, factors[0].current, factors[1].current));
  }

  static INLINE float4 scaled(float4 x, float first, float second) {
    return {__fmul_rn(x.x, first), __fmul_rn(x.y, first), __fmul_rn(x.z, second), __fmul_rn(x.w, second)};
  }

  INLINE void add_from_spill(const Total::Factors (&factors)[2]) {
    // So many loads are in flight at once. More would not fit in the registers.
    constexpr int AHEAD = N < 8 ? N : 8;
    float4 earlier[AHEAD];
#pragma unroll
    for (int n = 0; n < AHEAD; n++) earlier[n] = spill.load(a, n);
#pragma unroll
    for (int n = 0; n < N; n++) {
      const float4 total = earlier[n % AHEAD];
      out[n][0] = factors[0].add(total.x, out[n][0]);
      out[n][1] = factors[0].add(total.y, out[n][1]);
      out[n][2] = factors[1].add(total.z, out[n][2]);
      out[n][3] = factors[1].add(total.w, out[n][3]);
      if (n + AHEAD < N) earlier[n % AHEAD] = spill.load(a, n + AHEAD);
    }
  }
};
