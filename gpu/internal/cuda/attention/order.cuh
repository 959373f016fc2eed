// The order of attention's sums. Every kernel follows it, so a row gets the same
// bits from all of them, whatever its batch. It depends on positions alone, but for
// one choice: without --deterministic, a full layer's segments are the shares of the
// blocks that happen to work on it.
//
//  1. A score adds along the head in one chain. Head size 512 has two chains of
//     256, whose sums are then added.
//  2. Keys go in steps, which start at multiples of step_keys. A step's weights
//     are rounded against that step's own peak (softmax.cuh).
//  3. The steps of a segment are added in one chain, from zero. A window, like an
//     image, is one segment. A full layer's segments start at fixed positions.
//  4. Segments are added one after another, by Total (results.cuh).
//
// A key that a row does not see has the weight zero, and changes no bit.
#pragma once

#include "arguments.h"
#include "tiles.cuh"

// A step is as long as the kernels for prompts can hold in registers.
__host__ __device__ constexpr int step_keys(int head_dim) {
#if __CUDA_ARCH__ >= 900
  return head_dim <= 256 ? LONG_STEP_KEYS : SHORT_STEP_KEYS;
#else
  return head_dim <= 128 ? LONG_STEP_KEYS : SHORT_STEP_KEYS;
#endif
}

// Short segments let one decoding sequence use many multiprocessors, but a prompt
// pays for the end of each. So they are short only where a context has few.
struct Stretch {
  int end;      // The position at which the next stretch begins.
  int segment;  // The length of its segments.
};
constexpr Stretch FIRST{1024, 256}, SECOND{4096, 512}, THIRD{65536, 1024}, LAST{INT32_MAX, 2048};

// Returns the first start of a segment at or after a key.
INLINE int segment_start_from(int key) {
  const int length = key < FIRST.end ? FIRST.segment : key < SECOND.end ? SECOND.segment : key < THIRD.end ? THIRD.segment : LAST.segment;
  return (key + length - 1) & -length;
}

// Returns whether a key is the first of a fixed segment.
INLINE bool starts_segment(const Arguments& a, int key) { return a.fixed_segments && segment_start_from(key) == key; }

// Returns how many segments hold so many keys.
INLINE int segment_count(int keys) {
  const auto between = [&](int start, int end, int segment) { return ceil_div(max(0, min(keys, end) - start), segment); };
  return between(0, FIRST.end, FIRST.segment) + between(FIRST.end, SECOND.end, SECOND.segment) +
         between(SECOND.end, THIRD.end, THIRD.segment) + between(THIRD.end, LAST.end, LAST.segment);
}
