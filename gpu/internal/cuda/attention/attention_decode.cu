// Attention for a few rows a sequence, which is bound by memory: tiles of up to 16 pairs.
//
// A block stays on its multiprocessor and takes one job after another, so that its copies
// never pause. Its warps are a pipeline, joined by rings in shared memory (decode.cuh):
//
//   - The planner claims the next job, looks up its pages and fetches its queries.
//   - Copiers fetch a step's keys, and others its values.
//   - Each scorer multiplies 16 keys by the queries.
//   - The weigher turns a step's scores into weights.
//   - Each adder weighs one slice of the values, and stores that slice of the result.
//
// Keys and values are the rows of the matrix instructions, and pairs the columns. With up to
// eight pairs that takes half as many instructions as the other way round, for the same bits.
//
// Reference: cpu/attention.go. Check: selfcheck/attention.go. Benchmark: kernelbench, BenchmarkDecode.
#include "decode.cuh"

template <class Shape>
struct DecodeAttention {
  static constexpr int HEAD_DIM = Shape::HEAD_DIM, GROUPS = Shape::GROUPS, STEP = Shape::STEP, BLOCKS = Shape::BLOCKS;
  static constexpr bool FP8 = Shape::FP8;
  using Block = typename Shape::Block;
  using Shared = DecodeShared<Shape>;

  // The first warp of each kind. Shapes with fewer scorers or adders leave some warps idle.
  static constexpr int SCORER = 0, ADDER = 4, KEY_COPIER = 8, VALUE_COPIER = 10, WEIGHER = 12, PLANNER = 13;
  static_assert(32 * (PLANNER + 1) == DECODE_THREADS);

  const Arguments& a;
  Shared& shared;
  Link plans, queries, keys, values, scores, weights;

  static INLINE int lane() { return threadIdx.x % 32; }

  // Lane 4g+t holds row g of a fragment, and columns 2t and 2t+1.
  static INLINE int lane_row() { return lane() / 4; }
  static INLINE int lane_column() { return lane() % 4 * 2; }

  INLINE uint32_t key_slot(int slot) const { return shared_address(&shared + 1) + slot * Shape::STEP_BYTES; }
  INLINE uint32_t value_slot(int slot) const { return key_slot(keys.slots + slot); }

  // Returns a job that no block has yet, or a number past the last. Each job leads to one claim,
  // so the counter is back at zero when the kernel ends.
  INLINE int claim_job() const {
    if (a.jobs <= gridDim.x) return a.jobs;
    await_inputs();
    const int claimed = lane() == 0 ? atomicInc(a.counters, a.jobs - 1) : 0;
    return gridDim.x + __shfl_sync(ALL_LANES, claimed, 0);
  }

  INLINE void copy_queries(const Tile& tile, int kv_head) {
    constexpr int CHUNK_DIMS = CHUNK / sizeof(bf16), CHUNKS = HEAD_DIM / CHUNK_DIMS;
    const Cursor to = queries.take_empty();
    await_inputs();
    for (int i = lane(); i < tile.pairs * CHUNKS; i += 32) {
      const int pair = i / CHUNKS, dim = i % CHUNKS * CHUNK_DIMS;
      copy_chunk(shared_address(&shared.queries[pair][dim]), a.q + pair_offset(a, tile, kv_head, pair, a.q_stride) + dim, true);
    }
    arrive_after_copies(to.filled());
  }

  // A job is claimed only when there is room for its plan, so that a slow block takes fewer.
  INLINE void plan() {
    Cursor to = plans.take_empty();
    for (int index = blockIdx.x; index < a.jobs; index = claim_job()) {
      const int kv_head = index % a.kv_heads;
      const Tile tile = find_tile<false>(a, index / a.kv_heads);
      if (tile.pairs == 0) continue;
      const Job<STEP> job{tile, {a, tile}, {a, tile}, kv_head};
      const Weigher weigher(a, tile, lane_row());
      auto& plan = shared.plans[to.slot];
      plan.entries[lane()] = Finder(a, tile, job.walk.seen).entries;
      if (lane() % 4 == 0) plan.weighers[lane_row()] = weigher;
      if (lane() == 0) plan.job = job;
      hand_over(to);
      copy_queries(tile, kv_head);
      to = plans.take_empty();
    }
    if (lane() == 0) shared.plans[to.slot].job.tile.pairs = 0;
    hand_over(to);
    await_inputs();
    await_all_copies();
  }

  // Calls work(job, weigher, entries) for each of the block's jobs.
  template <class Work>
  INLINE void each_job(Work work) {
    while (true) {
      const Cursor at = plans.take_filled();
      const auto& plan = shared.plans[at.slot];
      const Job<STEP> job = plan.job;
      if (job.tile.pairs == 0) return;
      const Weigher weigher = plan.weighers[lane_row()];
      const Finder::Entries entries = plan.entries[lane()];
      at.give_back();
      work(job, weigher, entries);
    }
  }

  // Starts copying the block of the pool that lies so far from a.keys, and begins with first_key.
  INLINE void copy_block(uint32_t to, uint32_t barrier, int64_t offset, int first_key, const Finder& finder) const {
#if __CUDA_ARCH__ >= 900
    if (a.has_pool_map && finder.sees(first_key) && finder.sees(first_key + BLOCK_TOKENS - 1)) {
      if (lane() == 0) stream_box(to, reinterpret_cast<const TensorMap&>(a.pool_map), static_cast<uint64_t>(offset) / Shape::ROW_BYTES, Block::BYTES, barrier);
      return;
    }
#endif
    constexpr int LANES = Block::WIDTH / CHUNK, ROWS_AT_ONCE = 32 / LANES;
    const int byte = lane() % LANES * CHUNK;
    const char* from = a.keys + offset + (lane() / LANES * Shape::ROW_BYTES + byte);
#pragma unroll
    for (int i = 0; i < BLOCK_TOKENS; i += ROWS_AT_ONCE) {
      const int row = i + lane() / LANES;
#pragma unroll
      for (int panel = 0; panel < Shape::ROW_BYTES; panel += Block::WIDTH) {
        copy_chunk(Block::along(to + Block::offset(row, byte), panel), from + i * Shape::ROW_BYTES + panel, finder.sees(first_key + row));
      }
    }
  }

  // The copiers of an operand take its blocks by turns.
  INLINE void copy(Operand operand, int copier) {
    Cursor ring = operand == KEYS ? keys : values;
    const uint32_t slots = operand == KEYS ? key_slot(0) : value_slot(0);
    const int64_t start = operand == KEYS ? 0 : a.values - a.keys;
    each_job([&](const Job<STEP>& job, const Weigher&, Finder::Entries entries) {
      Finder finder(a, job.tile, job.walk.seen, entries);
      for (int step = 0; step < job.walk.steps; step++) {
        finder.move_to(job.walk.key(step));
        const Cursor to = ring.take_empty();
#pragma unroll
        for (int i = 0; i < BLOCKS; i += Shape::COPIERS) {
          const int block = i + copier, first_key = job.walk.key(step) + block * BLOCK_TOKENS;
          const uint32_t place = slots + to.slot * Shape::STEP_BYTES + block * Block::BYTES;
          job.old.await_keys_below(first_key + BLOCK_TOKENS);
          copy_block(place, to.filled(), start + finder.block_offset(job.kv_head, first_key), first_key, finder);
        }
        arrive_after_copies(to.filled());
      }
    });
    await_all_copies();
  }

  // The queries of one chain, as B fragments.
  using Queries = uint32_t[GROUPS][Shape::CHAIN_DIM / 16][2];

  INLINE void load_queries(Queries& q, const Tile& tile, int chain) {
    const Cursor at = queries.take_filled();
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
      const int pair = 8 * group + lane_row();
      const bf16* from = shared.queries[pair] + chain * Shape::CHAIN_DIM;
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

  INLINE void score(int scorer) {
    const int block = scorer % BLOCKS, chain = scorer / BLOCKS;
    const uint32_t mine = block * Block::BYTES + Block::lane_offset(chain * Shape::CHAIN_DIM * Shape::ELEMENT_BYTES);
    each_job([&](const Job<STEP>& job, const Weigher&, Finder::Entries) {
      Queries q;
      load_queries(q, job.tile, chain);
      for (int step = 0; step < job.walk.steps; step++) {
        float sums[GROUPS][4] = {};
        const Cursor from = keys.take_filled();
        add_chain(sums, q, key_slot(from.slot) + mine);
        from.give_back();
        const Cursor to = scores.take_empty();
#pragma unroll
        for (int i = 0; i < 4 * GROUPS; i++) {
          const int pair = i / 4 * 8 + lane_column() + i % 2, key = block * BLOCK_TOKENS + i / 2 % 2 * 8 + lane_row();
          shared.scores[to.slot][chain][pair][key] = sums[i / 4][i % 4];
        }
        hand_over(to);
      }
    });
  }

  // Reads a step's scores as softmax.cuh wants them, with a pair to a row.
  INLINE void collect_scores(float (&step)[STEP / 8][4]) {
    const Cursor from = scores.take_filled();
#pragma unroll
    for (int i = 0; i < GROUPS * STEP / 8; i++) {
      const int group = i % GROUPS, n = i / GROUPS;
      const auto chain = [&](int c) { return *reinterpret_cast<const float2*>(&shared.scores[from.slot][c][8 * group + lane_row()][8 * n + lane_column()]); };
      float2 sum = chain(0);
      if constexpr (Shape::CHAINS == 2) sum = {sum.x + chain(1).x, sum.y + chain(1).y};
      step[n][2 * group] = sum.x;
      step[n][2 * group + 1] = sum.y;
    }
    from.give_back();
  }

  INLINE bool starts_segment(int key) const { return a.fixed_segments && segment_start_from(key) == key; }

  INLINE void weigh() {
    each_job([&](const Job<STEP>& job, const Weigher& weigher, Finder::Entries) {
      Tally segment;
      for (int step = 0; step < job.walk.steps; step++) {
        if (starts_segment(job.walk.key(step))) segment = Tally();
        float scored[STEP / 8][4] = {};
        collect_scores(scored);
        const Rescaling rescaling(segment, weigher.template weigh<GROUPS>(scored, job.walk.key(step), a.scale_log2));
        uint32_t packed[BLOCKS][4];
        pack_weights(packed, scored);
        rescaling.scale_weights(packed, packed);
        const Cursor to = weights.take_empty();
        StepWeights<Shape>& out = shared.weights[to.slot];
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

  // Returns which element of the slice a lane holds in the first or second half of a fragment.
  static INLINE int dim_of(int fragment, int half) { return 16 * fragment + (FP8 ? 2 * lane_row() + half : lane_row() + 8 * half); }

  // Ends the segment that holds a key: a split writes it for attention_merge, and a whole tile adds it to its outcomes.
  // last is the segment's last step, or null if it has none.
  INLINE void end_segment(Outcome (&outcomes)[2 * GROUPS], const Sums& sums, const StepWeights<Shape>* last, const Job<STEP>& job, int key, int first_dim) const {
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

  INLINE void store_answers(const Outcome (&outcomes)[2 * GROUPS], const Job<STEP>& job, int first_dim) const {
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

  INLINE void add(int adder) {
    const int first_dim = adder * Shape::SLICE;
    const uint32_t mine = Block::lane_offset(first_dim * Shape::ELEMENT_BYTES);
    await_inputs();
    each_job([&](const Job<STEP>& job, const Weigher&, Finder::Entries) {
      Outcome outcomes[2 * GROUPS];
      // A new segment needs no clearing: its first factor for the earlier values is zero.
      Sums sums = {};
      for (int step = 0; step < job.walk.steps; step++) {
        const Cursor from = values.take_filled(), weighed = weights.take_filled();
        add_step(sums, shared.weights[weighed.slot], value_slot(from.slot) + mine);
        from.give_back();
        if (step + 1 == job.walk.steps || starts_segment(job.walk.key(step + 1))) {
          end_segment(outcomes, sums, &shared.weights[weighed.slot], job, job.walk.key(step), first_dim);
        }
        weighed.give_back();
      }
      // A split may have got no fixed segment. Any other share has its partial result, even if empty.
      if (job.walk.steps == 0 && !a.fixed_segments) end_segment(outcomes, sums, nullptr, job, 0, first_dim);
      if (job.tile.splits == 1) store_answers(outcomes, job, first_dim);
    });
  }

  INLINE void open_rings() const {
    constexpr int COPYING_THREADS = 32 * Shape::COPIERS;
    plans.prepare(0, 1, Shape::SCORERS + Shape::ADDERS + 2 * Shape::COPIERS + 1);
    queries.prepare(1, 32, Shape::SCORERS);
    keys.prepare(2, COPYING_THREADS, Shape::SCORERS);
    values.prepare(3, COPYING_THREADS, Shape::ADDERS);
    scores.prepare(4, Shape::SCORERS, 1);
    weights.prepare(5, 1, Shape::ADDERS);
    __syncthreads();
  }

  INLINE void play_role() {
    // The shuffle tells the compiler that a warp agrees on its role.
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
    if (warp == PLANNER) {
      plan();
    } else if (warp == WEIGHER) {
      weigh();
    } else if (warp >= KEY_COPIER) {
      copy(warp < VALUE_COPIER ? KEYS : VALUES, warp % Shape::COPIERS);
    } else if (warp >= ADDER) {
      if (warp - ADDER < Shape::ADDERS) add(warp - ADDER);
    } else if (warp - SCORER < Shape::SCORERS) {
      score(warp - SCORER);
    }
  }

  // The keys and values share whatever shared memory the launch gave. Values wait longer in theirs.
  static INLINE void run(const Arguments& a) {
    extern __shared__ __align__(1024) char memory[];
    release_next();
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    const int slots = min(2 * MAX_STAGES, static_cast<int>(dynamic_shared_bytes() - sizeof(Shared)) / Shape::STEP_BYTES);
    DecodeAttention block{a, shared, {{shared_address(shared.plan_ring), a.job_slots}}, {{shared_address(shared.query_ring), 1}},
                          {{shared_address(shared.key_ring), slots / 2}}, {{shared_address(shared.value_ring), slots - slots / 2}},
                          {{shared_address(shared.score_ring), Shared::STEP_SLOTS}}, {{shared_address(shared.weight_ring), Shared::STEP_SLOTS}}};
    block.open_rings();
    block.play_role();
  }
};

// RESIDENT is how many blocks must fit in a multiprocessor's registers.
#define DECODE_KERNEL(name, RESIDENT, ...) \
  KERNEL __launch_bounds__(DECODE_THREADS, RESIDENT) name(const __grid_constant__ Arguments a) { DecodeAttention<DecodeShape<__VA_ARGS__>>::run(a); }

// A name ends with the most pairs in a tile. kernels.go repeats these shapes.
#define DECODE_ATTENTION(HEAD_DIM, RESIDENT)                                      \
  DECODE_KERNEL(attention_decode_##HEAD_DIM##_8, RESIDENT, HEAD_DIM, false, 1)    \
  DECODE_KERNEL(attention_decode_##HEAD_DIM##_16, RESIDENT, HEAD_DIM, false, 2)   \
  DECODE_KERNEL(attention_decode_##HEAD_DIM##_fp8_8, RESIDENT, HEAD_DIM, true, 1) \
  DECODE_KERNEL(attention_decode_##HEAD_DIM##_fp8_16, RESIDENT, HEAD_DIM, true, 2)

DECODE_ATTENTION(64, 2)
DECODE_ATTENTION(128, 1)
DECODE_ATTENTION(256, 1)
DECODE_ATTENTION(512, 1)
