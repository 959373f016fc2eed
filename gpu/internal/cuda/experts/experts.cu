// What a mixture of experts needs around its two grouped products. A *choice* is
// one row's use of one expert. Choices are sorted by expert and cut into tiles, so an
// expert's weights are read once for each tile and not for each row.
//
// Reference: gpu/internal/cpu/experts.go
// Check:     the Experts cases of products.go and products_bits.go in selfcheck
// Benchmark: BenchmarkExperts in kernelbench/product_test.go
#include "experts.h"
#include "rows.cuh"

// A warp chooses a row's experts. Returns in lane k the one with the k-th largest logit.
__device__ int choose_experts(const ExpertsArguments& a, int row) {
  const float* logits = a.logits + int64_t(row) * a.logit_stride;
  const int lane = threadIdx.x % 32;
  // A lane keeps its first experts in registers, and reads any others again in each round.
  constexpr int KEPT = 4;
  Ranked kept[KEPT];
#pragma unroll
  for (int i = 0; i < KEPT; i++) kept[i] = 32 * i + lane < a.experts ? ranked(logits[32 * i + lane], 32 * i + lane) : 0;
  Ranked last = ~0ull;
  int mine = 0;
  for (int k = 0; k < a.chosen; k++) {
    Ranked best = 0;
    const auto consider = [&](Ranked key) { best = max(best, key < last ? key : 0); };
#pragma unroll
    for (int i = 0; i < KEPT; i++) consider(kept[i]);
    for (int e = 32 * KEPT + lane; e < a.experts; e += 32) consider(ranked(logits[e], e));
    const unsigned high = __reduce_max_sync(ALL_LANES, unsigned(best >> 32));
    const unsigned low = __reduce_max_sync(ALL_LANES, best >> 32 == high ? unsigned(best) : 0);
    last = Ranked(high) << 32 | low;
    if (lane == k) mine = index_of(last);
  }
  return mine;
}

// The warp that chose a row's experts writes their shares.
__device__ void write_shares(const ExpertsArguments& a, int row, int mine) {
  const int lane = threadIdx.x % 32;
  const bool used = lane < a.chosen;
  const float logit = used ? a.logits[int64_t(row) * a.logit_stride + mine] : -INFINITY;
  const float scale = a.scales[mine];
  const float weight = expf(logit - warp_max(logit));
  const float total = warp_sum(weight);
  if (used) a.shares[row * a.chosen + lane] = weight / total * scale;
}

// A block is one warp, and has one row.
KERNEL experts_route(const ExpertsArguments a) {
  begin_overlapped();
  const int mine = choose_experts(a, blockIdx.x);
  if (threadIdx.x < a.chosen) a.chosen_experts[blockIdx.x * a.chosen + threadIdx.x] = mine;
  write_shares(a, blockIdx.x, mine);
}

// Returns the sum of the values of the block's earlier threads. Each call needs its own warp_totals.
__device__ int sum_before(int value, int (&warp_totals)[32]) {
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int through = value;
  for (int distance = 1; distance < 32; distance *= 2) {
    const int earlier = __shfl_up_sync(ALL_LANES, through, distance);
    if (lane >= distance) through += earlier;
  }
  if (lane == 31) warp_totals[warp] = through;
  __syncthreads();
  return through - value + __reduce_add_sync(ALL_LANES, lane < warp ? warp_totals[lane] : 0);
}

// A block with a thread for each expert gives each a run of places for its count of choices, and
// returns the first of them. If it lists, it also writes the tiles.
__device__ int lay_out_expert(const ExpertsArguments& a, int count, bool lists) {
  __shared__ int warp_totals[2][32];
  const int expert = threadIdx.x, tiles = (count + a.tile_tokens - 1) / a.tile_tokens;
  const int first_place = sum_before(count, warp_totals[0]);
  if (!lists) return first_place;
  const int first_tile = sum_before(tiles, warp_totals[1]);
  for (int i = 0; i < tiles; i++) {
    a.tiles[first_tile + i] = {expert, first_place + i * a.tile_tokens, min(a.tile_tokens, count - i * a.tile_tokens)};
  }
  if (expert == a.experts - 1) *a.tile_count = first_tile + tiles;
  return first_place;
}

// One block, with at least a thread for each expert, sorts by counting. The order
// within an expert varies from run to run, but no value depends on it.
KERNEL __launch_bounds__(MOST_EXPERTS) experts_sort(const ExpertsArguments a) {
  __shared__ int counts[MOST_EXPERTS], next_places[MOST_EXPERTS];
  const int choices = a.rows * a.chosen, expert = threadIdx.x;
  counts[expert] = 0;
  __syncthreads();
  begin_overlapped();
#pragma unroll 4
  for (int c = threadIdx.x; c < choices; c += blockDim.x) atomicAdd(&counts[a.chosen_experts[c]], 1);
  __syncthreads();
  next_places[expert] = lay_out_expert(a, counts[expert], true);
  __syncthreads();
#pragma unroll 4
  for (int c = threadIdx.x; c < choices; c += blockDim.x) a.places[c] = atomicAdd(&next_places[a.chosen_experts[c]], 1);
}

// In the other kernels, rows run along the grid's x and columns along its y.
__device__ __forceinline__ int first_col() { return THREAD_COLS * (blockIdx.y * blockDim.x + threadIdx.x); }

// Returns this thread's columns of its block's row of the input.
__device__ __forceinline__ uint4 load_input(const ExpertsArguments& a) {
  if (first_col() >= a.hidden) return {};
  return *reinterpret_cast<const uint4*>(static_cast<const bf16*>(a.in) + int64_t(blockIdx.x) * a.in_stride + first_col());
}

// Copies them to the place of each of the row's choices.
__device__ __forceinline__ void store_input(const ExpertsArguments& a, uint4 values, const int32_t* places) {
  if (first_col() >= a.hidden) return;
#pragma unroll 8
  for (int k = 0; k < a.chosen; k++) {
    *reinterpret_cast<uint4*>(static_cast<bf16*>(a.sorted_in) + int64_t(places[k]) * a.hidden + first_col()) = values;
  }
}

KERNEL experts_gather(const ExpertsArguments a) {
  begin_overlapped();
  store_input(a, load_input(a), a.places + blockIdx.x * a.chosen);
}

// This does the work of the three kernels above for up to FEW_ROWS rows. Every block routes
// all rows, with a warp for each, and so finds its own row's places without waiting for another.
// It has at least a thread for each expert.
KERNEL __launch_bounds__(MOST_EXPERTS) experts_route_few(const ExpertsArguments a) {
  // Each expert's choosers have a bit for each row that chose it.
  __shared__ unsigned choosers[MOST_EXPERTS];
  __shared__ int32_t first_places[MOST_EXPERTS], own_places[MOST_CHOSEN];
  const int expert = threadIdx.x, row = threadIdx.x / 32, lane = threadIdx.x % 32;
  choosers[expert] = 0;
  if (expert < a.experts) asm volatile("prefetch.global.L2 [%0];" ::"l"(a.scales + expert));
  __syncthreads();
  begin_overlapped();
  const uint4 values = load_input(a);
  const int mine = row < a.rows ? choose_experts(a, row) : 0;
  if (row < a.rows && lane < a.chosen) atomicOr(&choosers[mine], 1u << row);
  __syncthreads();
  first_places[expert] = lay_out_expert(a, __popc(choosers[expert]), blockIdx.x == 0 && blockIdx.y == 0);
  __syncthreads();
  const bool has_own_row = row == blockIdx.x;
  if (has_own_row && lane < a.chosen) own_places[lane] = first_places[mine] + __popc(choosers[mine] & ((1u << row) - 1));
  __syncthreads();
  store_input(a, values, own_places);
  // The block with the row's last columns has the least else to do.
  if (!has_own_row || blockIdx.y != gridDim.y - 1) return;
  if (lane < a.chosen) a.places[row * a.chosen + lane] = own_places[lane];
  write_shares(a, row, mine);
}

// Adds up a row's results, from its best expert down.
KERNEL experts_mix(const ExpertsArguments a) {
  release_next();
  // Products lie between this kernel and the routing, which is therefore complete. Lane k reads choice k.
  const int choice = blockIdx.x * a.chosen + min(int(threadIdx.x % 32), a.chosen - 1);
  const int place = __ldcg(a.places + choice);
  const float share = __ldcg(a.shares + choice);
  await_inputs();
  // Every lane takes part in the shuffles, so one that lies past the row's end reads its start.
  const bool inside = first_col() < a.hidden;
  const bf16* results = static_cast<const bf16*>(a.sorted_out) + (inside ? first_col() : 0);
  Eight sum{};
#pragma unroll 8
  for (int k = 0; k < a.chosen; k++) {
    const Eight result = load8(results + int64_t(__shfl_sync(ALL_LANES, place, k)) * a.hidden);
    const float weight = __shfl_sync(ALL_LANES, share, k);
#pragma unroll
    for (int i = 0; i < THREAD_COLS; i++) sum.at[i] = __fmaf_rn(weight, result.at[i], sum.at[i]);
  }
  if (inside) store8(static_cast<bf16*>(a.out) + int64_t(blockIdx.x) * a.out_stride + first_col(), sum);
}
