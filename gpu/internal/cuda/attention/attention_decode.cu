// Attention for a few rows a sequence, which is bound by memory: tiles of up to 16 pairs.
// work.cuh says what pairs, tiles and splits are, and order.cuh what steps, chains and segments are.
//
// A thread block stays on its multiprocessor and takes one job after another, so that its copies
// never pause. Its warps are a pipeline, joined by rings in shared memory (decode.cuh):
//
//   - The planner claims the next job, looks up its pages and fetches its queries. Copiers
//     fetch a step's keys, and others its values (decode_fetch.cuh).
//   - Each scorer multiplies 16 keys by the queries, over one chain of the head. The weigher
//     turns a step's scores into weights (decode_score.cuh).
//   - Each adder weighs one slice of the values, and stores that of the result (decode_add.cuh).
//
// Keys and values are the rows of the matrix instructions, and pairs the columns. With up to
// eight pairs that takes half as many instructions as the other way round, for the same bits.
//
// Reference: cpu/attention.go. Check: selfcheck/attention.go. Benchmark: kernelbench, BenchmarkDecode.
#include "decode_add.cuh"
#include "decode_fetch.cuh"
#include "decode_score.cuh"

// The first warp of each kind. Shapes with fewer scorers or adders leave some warps idle.
constexpr int SCORER = 0, ADDER = 4, KEY_COPIER = 8, VALUE_COPIER = 10, WEIGHER = 12, PLANNER = 13;
static_assert(32 * (PLANNER + 1) == DECODE_THREADS);

template <class Shape>
INLINE void decode_attention(const Arguments& a) {
  using Shared = DecodeShared<Shape>;
  static_assert(sizeof(Shared) + 2 * Shape::STEP_BYTES <= 99 << 10, "the smallest card needs a slot for keys and one for values");
  extern __shared__ __align__(1024) char memory[];
  release_next();
  // The keys and values take whatever shared memory the launch gave.
  const int slots = min(2 * MAX_STAGES, (dynamic_shared_bytes() - static_cast<int>(sizeof(Shared))) / Shape::STEP_BYTES);
  Pipeline<Shape> rings(*reinterpret_cast<Shared*>(memory), slots);
  rings.open();
  // The shuffle tells the compiler that a warp agrees on its role.
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
  if (warp == PLANNER) {
    Planner<Shape>{a, rings}.run();
  } else if (warp == WEIGHER) {
    StepWeigher<Shape>{a, rings}.run();
  } else if (warp >= KEY_COPIER) {
    BlockCopier<Shape>{a, rings}.run(warp < VALUE_COPIER ? KEYS : VALUES, warp % Shape::COPIERS);
  } else if (warp >= ADDER) {
    if (warp - ADDER < Shape::ADDERS) Adder<Shape>{a, rings}.run(warp - ADDER);
  } else if (warp - SCORER < Shape::SCORERS) {
    Scorer<Shape>{a, rings}.run(warp - SCORER);
  }
}

// RESIDENT is how many blocks must fit in a multiprocessor's registers.
#define DECODE_KERNEL(name, RESIDENT, ...) \
  KERNEL __launch_bounds__(DECODE_THREADS, RESIDENT) name(const __grid_constant__ Arguments a) { decode_attention<DecodeShape<__VA_ARGS__>>(a); }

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
