// ops.Sampling in four kernels, with no sort of the vocabulary:
//
//   sample_prepare  many blocks a row: caps, masks, biases and edits; the peak of each group of tokens
//   sample_cut      one block a row: the least logit that min-p, top-k and top-p keep
//   sample_draw     many blocks a row: the arg-max with noise
//   sample_score    one block a row: the outcome and its scores
//
// The peaks let the one-block kernels skip nearly all groups. Whatever threads
// add up in no fixed order is an integer, so every run gives the same bits.
#include "rows.cuh"

constexpr int GROUP = 256, SLICE_THREADS = 256, SLICE = SLICE_THREADS / 32 * GROUP;
constexpr int ROW_THREADS = 1024, BIN_BITS = 10; // one bin for each thread
constexpr int NONE = -1, ANY_TOKEN = -2;
// A token this far below the best has no mass: see mass_of.
constexpr float NEGLIGIBLE = 23.0f;

using Weight = unsigned long long;

struct Pick {
  unsigned key_low, key_high; // a pick is aligned only to a word
  float temperature, top_p, min_p;
  int top_k, mask, allowed, first_bias, biases, first_edit, edits, top, first_candidate, target, draft, row, position;
};

struct Bias {
  int token;
  float bias;
};

struct Edit {
  int token;
  float bias, repetition, penalty;
};

struct Outcome {
  int token;
  float logprob;
  int rank, non_finite;
};

struct Candidate {
  int token;
  float logprob;
};

// Verdict passes from one kernel to the next.
struct Verdict {
  Ranked best;
  float cut;
  int non_finite;
};

struct SampleArgs {
  float *logits; // become the masked logits, for a pick that is scored
  int64_t stride;
  const Pick *picks;
  Outcome *outcomes;
  const unsigned *heap;
  Candidate *candidates;
  // Scratch. A peak of the masked logits is +inf if the group was not finite.
  float *edited; // [rows, groups * GROUP], over the temperature
  float *masked_peaks, *edited_peaks;
  Verdict *verdicts;
  int vocabulary, groups;
  float softcap;
};

// Logits is one row with the largest value of each group.
struct Logits {
  const float *values, *peaks;
  int count, groups;

  __device__ float peak() const {
    float most = -INFINITY;
    for (int g = threadIdx.x; g < groups; g += blockDim.x) most = fmaxf(most, peaks[g]);
    return block_max(most, -INFINITY);
  }

  // each calls visit(value, token) in some thread of the block for every value that is at least floor.
  template <class Visit> __device__ void each(float floor, Visit visit) const {
    const int lane = threadIdx.x % 32, warps = blockDim.x / 32;
    for (int first = threadIdx.x / 32; first < groups; first += 32 * warps) {
      const int mine = first + lane * warps;
      for (unsigned hits = __ballot_sync(ALL_LANES, mine < groups && peaks[mine] >= floor); hits; hits &= hits - 1) {
        const int start = (first + (__ffs(hits) - 1) * warps) * GROUP + lane;
        float loaded[GROUP / 32];
#pragma unroll
        for (int i = 0; i < GROUP / 32; i++) loaded[i] = start + 32 * i < count ? values[start + 32 * i] : NAN;
#pragma unroll
        for (int i = 0; i < GROUP / 32; i++)
          if (loaded[i] >= floor) visit(loaded[i], start + 32 * i);
      }
    }
  }
};

__device__ Logits masked_logits(const SampleArgs &a, int64_t row) {
  return {a.logits + row * a.stride, a.masked_peaks + row * a.groups, a.vocabulary, a.groups};
}

__device__ Logits edited_logits(const SampleArgs &a, int64_t row) {
  return {a.edited + row * a.groups * GROUP, a.edited_peaks + row * a.groups, a.vocabulary, a.groups};
}

// sum_from_here returns the sum of x over this thread and all later ones.
__device__ Weight sum_from_here(Weight x) {
  __shared__ Weight warp_sums[32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int step = 1; step < 32; step *= 2) {
    const Weight later = __shfl_down_sync(ALL_LANES, x, step);
    if (lane + step < 32) x += later;
  }
  if (lane == 0) warp_sums[warp] = x;
  __syncthreads();
  Weight later = lane > warp ? warp_sums[lane] : 0;
  for (int lanes = 16; lanes > 0; lanes /= 2) later += __shfl_xor_sync(ALL_LANES, later, lanes);
  return x + later;
}

// select returns the largest key in [low, high] such that the keys from it up
// to high weigh at least need, or low if there is none. items(add) calls
// add(key, weight) for every item. Each pass narrows the range to one bin.
template <class Items> __device__ Ranked select(Ranked low, Ranked high, Weight need, Items items) {
  __shared__ unsigned bins[ROW_THREADS], carries[ROW_THREADS]; // 64-bit atomics on shared memory are slow
  __shared__ int found;
  __shared__ Weight above_found;
  while (low < high) {
    const int shift = max(0, 64 - __clzll(high - low) - BIN_BITS);
    __syncthreads();
    bins[threadIdx.x] = carries[threadIdx.x] = 0;
    if (threadIdx.x == 0) found = NONE;
    __syncthreads();
    items([&](Ranked key, unsigned weight) {
      if (key < low || key > high) return;
      const int bin = (key - low) >> shift;
      if (atomicAdd(&bins[bin], weight) + weight < weight) atomicAdd(&carries[bin], 1);
    });
    __syncthreads();
    const Weight mine = Weight(carries[threadIdx.x]) << 32 | bins[threadIdx.x], above = sum_from_here(mine) - mine;
    if (above < need && above + mine >= need) found = threadIdx.x, above_found = above;
    __syncthreads();
    if (found == NONE) break;
    need -= above_found;
    low += Ranked(found) << shift;
    high = min(high, low + (1ull << shift) - 1);
  }
  return low;
}

// bound_by_peaks does select over the groups' peaks alone. They are some of the
// values, so the answer for all values is no lower.
template <class Weigh> __device__ float bound_by_peaks(const Logits &row, float floor, float peak, Weight need, Weigh weigh) {
  return unordered(select(ordered(floor), ordered(peak), need, [&](auto add) {
    for (int g = threadIdx.x; g < row.groups; g += blockDim.x) add(ordered(row.peaks[g]), weigh(row.peaks[g]));
  }));
}

// cut_at returns the largest value from which the row weighs need, or floor.
template <class Weigh> __device__ float cut_at(const Logits &row, float floor, float peak, Weight need, Weigh weigh) {
  floor = bound_by_peaks(row, floor, peak, need, weigh);
  return unordered(select(ordered(floor), ordered(peak), need, [&](auto add) {
    row.each(floor, [&](float value, int) { add(ordered(value), weigh(value)); });
  }));
}

__device__ __forceinline__ bool keeps(const SampleArgs &a, int set, int token) {
  return set == NONE || (a.heap[set + token / 32] >> token % 32 & 1);
}

// add_biases adds those of a sorted list that lie in the slice whose first token is first.
__device__ void add_biases(float *slice, int first, const Bias *biases, int count) {
  int low = 0;
  for (int high = count; low < high;) {
    const int middle = (low + high) / 2;
    if (biases[middle].token < first) low = middle + 1;
    else high = middle;
  }
  for (int b = low + threadIdx.x; b < count && biases[b].token < first + SLICE; b += SLICE_THREADS)
    slice[biases[b].token - first] += biases[b].bias;
}

KERNEL __launch_bounds__(SLICE_THREADS) sample_prepare(const SampleArgs a) {
  begin_overlapped();
  __shared__ float slice[SLICE];
  const int64_t row = blockIdx.y;
  const Pick pick = a.picks[row];
  const int first = blockIdx.x * SLICE, mine = threadIdx.x / 32 * GROUP + threadIdx.x % 32, group = (first + mine) / GROUP;
  float *logits = a.logits + row * a.stride;
  float loaded[GROUP / 32], masked_peak = -INFINITY;
#pragma unroll
  for (int i = 0; i < GROUP / 32; i++) loaded[i] = first + mine + 32 * i < a.vocabulary ? logits[first + mine + 32 * i] : 0;
#pragma unroll
  for (int i = 0; i < GROUP / 32; i++) {
    const int token = first + mine + 32 * i;
    const bool exists = token < a.vocabulary;
    float z = loaded[i];
    if (a.softcap > 0) z = a.softcap * tanhf(z / a.softcap);
    if (!exists || !keeps(a, pick.mask, token)) z = -INFINITY;
    if (exists && pick.top != NONE) logits[token] = z;
    masked_peak = isfinite(loaded[i]) ? fmaxf(masked_peak, z) : INFINITY;
    slice[mine + 32 * i] = exists && keeps(a, pick.allowed, token) ? z : -INFINITY;
  }
  __syncthreads();
  if (pick.biases > 0) {
    add_biases(slice, first, reinterpret_cast<const Bias *>(a.heap + pick.first_bias), pick.biases);
    __syncthreads();
  }
  const Edit *edits = reinterpret_cast<const Edit *>(a.heap + pick.first_edit);
  for (int e = threadIdx.x; e < pick.edits; e += SLICE_THREADS) {
    const unsigned at = edits[e].token - first;
    if (at >= SLICE) continue;
    const float z = slice[at] + edits[e].bias;
    slice[at] = (z > 0 ? z / edits[e].repetition : __fmul_rn(z, edits[e].repetition)) - edits[e].penalty;
  }
  __syncthreads();
  if (group >= a.groups) return;
  float edited_peak = -INFINITY;
#pragma unroll
  for (int i = 0; i < GROUP / 32; i++) {
    const float z = pick.temperature > 0 ? slice[mine + 32 * i] / pick.temperature : slice[mine + 32 * i];
    a.edited[row * a.groups * GROUP + first + mine + 32 * i] = z;
    edited_peak = fmaxf(edited_peak, z);
  }
  masked_peak = warp_max(masked_peak), edited_peak = warp_max(edited_peak);
  if (threadIdx.x % 32 == 0) a.masked_peaks[row * a.groups + group] = masked_peak, a.edited_peaks[row * a.groups + group] = edited_peak;
}

// mass_of is a token's probability in fixed point, with the best token at 2³¹.
__device__ __forceinline__ unsigned mass_of(float value, float peak) { return __float2uint_rn(expf(value - peak) * 0x1p31f); }

__device__ float find_cut(const Logits &row, const Pick &pick) {
  const float peak = row.peak();
  if (pick.temperature == 0 || isinf(peak)) return peak;
  float cut = pick.min_p > 0 ? fminf(peak, peak + logf(pick.min_p)) : -INFINITY;
  if (pick.top_k > 0 && pick.top_k < row.count) cut = cut_at(row, cut, peak, pick.top_k, [](float) { return 1u; });
  if (pick.top_p < 1) {
    const auto mass = [&](float value) { return mass_of(value, peak); };
    Weight total = 0;
    cut = fmaxf(cut, peak - NEGLIGIBLE);
    row.each(cut, [&](float value, int) { total += mass(value); });
    cut = cut_at(row, cut, peak, max(1ull, __double2ull_ru(double(block_sum(total)) * pick.top_p)), mass);
  }
  return cut;
}

KERNEL __launch_bounds__(ROW_THREADS) sample_cut(const SampleArgs a) {
  begin_overlapped();
  const Pick pick = a.picks[blockIdx.x];
  const bool non_finite = masked_logits(a, blockIdx.x).peak() == INFINITY;
  // No logit is at least NaN, so such a row draws nothing.
  const float cut = non_finite || pick.target != NONE ? NAN : find_cut(edited_logits(a, blockIdx.x), pick);
  if (threadIdx.x == 0) a.verdicts[blockIdx.x] = {ranked(-INFINITY, 0), cut, non_finite};
}

KERNEL __launch_bounds__(SLICE_THREADS) sample_draw(const SampleArgs a) {
  begin_overlapped();
  const Logits row = edited_logits(a, blockIdx.y);
  Verdict &verdict = a.verdicts[blockIdx.y];
  const int group = (blockIdx.x * SLICE_THREADS + threadIdx.x) / 32;
  const float cut = verdict.cut;
  if (group >= a.groups || !(row.peaks[group] >= cut)) return;
  const Pick &pick = a.picks[blockIdx.y];
  const uint64_t key = uint64_t(pick.key_high) << 32 | pick.key_low;
  const bool noisy = pick.temperature > 0;
  Ranked best = 0;
#pragma unroll
  for (int i = 0; i < GROUP / 32; i++) {
    const int token = group * GROUP + 32 * i + threadIdx.x % 32;
    const float z = row.values[token];
    if (z >= cut) best = max(best, ranked(noisy ? z - logf(-logf(uniform(key, token))) : z, token));
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) best = max(best, __shfl_xor_sync(ALL_LANES, best, lanes));
  if (threadIdx.x % 32 == 0) atomicMax(&verdict.best, best);
}

// sort_best_first is a bitonic sort in which every exchange goes the same way, so count may be anything.
__device__ void sort_best_first(Candidate *list, int count) {
  for (int run = 2; run / 2 < count; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      for (int i = threadIdx.x; i < count; i += blockDim.x) {
        const int j = i ^ (gap == run / 2 ? run - 1 : gap);
        if (j <= i || j >= count) continue;
        const Candidate early = list[i], late = list[j];
        if (ranked(early.logprob, early.token) < ranked(late.logprob, late.token)) list[i] = late, list[j] = early;
      }
    }
  }
  __syncthreads();
}

// list_best writes the best count tokens and their logits, in order.
__device__ void list_best(const Logits &row, float peak, Candidate *list, int count) {
  __shared__ int listed;
  const float floor = bound_by_peaks(row, -INFINITY, peak, count, [](float) { return 1u; });
  const Ranked last = select(ranked(floor, INDEX_MASK), ranked(peak, 0), count, [&](auto add) {
    row.each(floor, [&](float value, int token) { add(ranked(value, token), 1); });
  });
  if (threadIdx.x == 0) listed = 0;
  __syncthreads();
  row.each(floor, [&](float value, int token) {
    if (ranked(value, token) >= last) list[atomicAdd(&listed, 1)] = {token, value};
  });
  sort_best_first(list, count);
}

KERNEL __launch_bounds__(ROW_THREADS) sample_score(const SampleArgs a) {
  begin_overlapped();
  const Pick pick = a.picks[blockIdx.x];
  const Verdict verdict = a.verdicts[blockIdx.x];
  Outcome outcome{verdict.non_finite ? 0 : pick.target != NONE ? pick.target : index_of(verdict.best), 0, 0, verdict.non_finite};
  if (pick.top != NONE && !verdict.non_finite) {
    const Logits row = masked_logits(a, blockIdx.x);
    const float peak = row.peak(), mine = row.values[outcome.token];
    float total = 0;
    int better = 0;
    row.each(fminf(mine, peak - NEGLIGIBLE), [&](float value, int) { total += expf(value - peak), better += value > mine; });
    const float log_total = logf(block_sum(total));
    outcome.logprob = mine - peak - log_total;
    outcome.rank = 1 + block_sum(better);
    const int count = min(pick.top, a.vocabulary);
    Candidate *list = a.candidates + pick.first_candidate;
    if (count > 0) list_best(row, peak, list, count);
    for (int i = threadIdx.x; i < count; i += blockDim.x) list[i].logprob = list[i].logprob - peak - log_total;
  }
  if (threadIdx.x == 0) a.outcomes[blockIdx.x] = outcome;
}

struct ArgmaxArgs {
  const float *logits;
  void *dst; // a token for each row, or for argmax_part a Best
  int64_t stride, dst_stride;
  Ranked *slice_bests; // [rows, slices]
  int vocabulary, slices, first_id;
};

// Best is a row of ops.ArgmaxPart's result.
struct Best {
  float logit, token;
};

KERNEL __launch_bounds__(SLICE_THREADS) argmax_slices(const ArgmaxArgs a) {
  begin_overlapped();
  Ranked best = 0;
#pragma unroll
  for (int i = 0; i < SLICE / SLICE_THREADS; i++) {
    const int token = min(int(blockIdx.x * SLICE + i * SLICE_THREADS + threadIdx.x), a.vocabulary - 1);
    best = max(best, ranked(a.logits[blockIdx.y * a.stride + token], token));
  }
  best = block_max(best, 0ull);
  if (threadIdx.x == 0) a.slice_bests[blockIdx.y * a.slices + blockIdx.x] = best;
}

__device__ Ranked best_of_slices(const ArgmaxArgs &a) {
  Ranked best = 0;
  for (int s = threadIdx.x; s < a.slices; s += blockDim.x) best = max(best, a.slice_bests[blockIdx.x * a.slices + s]);
  return block_max(best, 0ull);
}

KERNEL argmax_rows(const ArgmaxArgs a) {
  begin_overlapped();
  const Ranked best = best_of_slices(a);
  if (threadIdx.x == 0) static_cast<int *>(a.dst)[blockIdx.x * a.dst_stride] = index_of(best);
}

KERNEL argmax_part(const ArgmaxArgs a) {
  begin_overlapped();
  const Ranked best = best_of_slices(a);
  if (threadIdx.x == 0) static_cast<Best *>(a.dst)[blockIdx.x] = {unordered(unsigned(best >> INDEX_BITS)), float(a.first_id + index_of(best))};
}

struct MergeArgs {
  const Best *bests; // [rows, parts]
  int *dst;
  int64_t dst_stride;
  int rows, parts;
};

KERNEL argmax_merge(const MergeArgs a) {
  begin_overlapped();
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= a.rows) return;
  Ranked best = 0;
  for (int part = 0; part < a.parts; part++) {
    const Best theirs = a.bests[row * a.parts + part];
    best = max(best, ranked(theirs.logit, int(theirs.token)));
  }
  a.dst[row * a.dst_stride] = index_of(best);
}

struct Sequence {
  int first_row, rows, keys, tables[2], first_pick, picks, unused;
};

struct AcceptArgs {
  const Sequence *sequences;
  const Pick *picks;
  const Outcome *outcomes;
  int *tokens, *rows, *positions;
  int count;
};

KERNEL accept(const AcceptArgs a) {
  begin_overlapped();
  const int s = blockIdx.x * blockDim.x + threadIdx.x;
  if (s >= a.count) return;
  int p = a.sequences[s].first_pick;
  const int last = p + a.sequences[s].picks - 1;
  while (p < last && (a.picks[p].draft == ANY_TOKEN || a.picks[p].draft == a.outcomes[p].token)) p++;
  a.tokens[s] = p <= last ? a.outcomes[p].token : 0;
  a.rows[s] = p <= last ? a.picks[p].row : 0;
  a.positions[s] = p <= last ? a.picks[p].position : -1;
}

struct ChainArgs {
  Sequence *sequences;
  const int *links;
  int *tokens, *positions, *last_keys;
  const int *picked_tokens, *picked_positions, *drafts;
  int count, draft_stride;
};

// chain is ops.Chaining, with a thread for each sequence. It does not let the next kernel
// start early, so every kernel of the pass may read these inputs before it waits.
KERNEL chain(const ChainArgs a) {
  await_inputs();
  const int s = blockIdx.x * blockDim.x + threadIdx.x;
  if (s >= a.count || a.links[s] == NONE) return;
  const int link = a.links[s], first = a.picked_positions[link] + 1;
  Sequence &sequence = a.sequences[s];
  for (int i = 0; i < sequence.rows; i++) {
    const int row = sequence.first_row + i;
    a.tokens[row] = i == 0 ? a.picked_tokens[link] : a.drafts[(i - 1) * a.draft_stride + link];
    a.positions[row] = first + i;
    a.last_keys[row] = first + i;
  }
  sequence.keys = first + sequence.rows;
}
