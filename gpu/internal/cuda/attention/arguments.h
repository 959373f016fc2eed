// The arguments and sizes of the attention kernels, for both CUDA and Go.
#pragma once

#include "../pointer.h"

#ifdef __CUDACC__
#include "common.cuh"

struct Sequence;
#endif

enum {
  // A partial result ends with its peak and its sum, padded to 16 bytes.
  PARTIAL_EXTRA = 4,
  // The number of spill slots. It is above the number of warps that any card runs
  // at once, and prime, so that a search with any stride visits every slot.
  SPILL_SLOTS = 2557,
  // At most so many warps that may hold a spill slot share a multiprocessor.
  SPILLS_A_MULTIPROCESSOR = 12,
  // A spill slot holds 16 pairs by 256 elements of float32.
  SPILL_BYTES = 16 * 256 * 4,
  // The most threads in a block of attention_merge.
  MERGE_THREADS = 128,
  // So many blocks of attention_merge_1 fit in a multiprocessor.
  MERGE_RESIDENT_BLOCKS = 6,
  // The keys in a step (order.cuh): long up to head size 128, and on Hopper at 256 too.
  LONG_STEP_KEYS = 64,
  SHORT_STEP_KEYS = 32,
  // What follows each key or value of a step in shared memory.
  ROW_PADDING_BYTES = 16,
  // The threads in a block of attention_decode.
  DECODE_THREADS = 14 * 32,
  // The threads in a block of attention_weights or attention_values.
  WINDOW_THREADS = 128,
  // A block of attention_window has so many warps more, which each weigh a step.
  WHOLE_WINDOW_WEIGHERS = 5,
  WHOLE_WINDOW_THREADS = WINDOW_THREADS + 32 * WHOLE_WINDOW_WEIGHERS,
  // One block of attention_values weighs so many elements of each value.
  VALUE_SLICE_DIMS = 32,
  // What attention_weights leaves for a pair and a step: a bfloat16 weight for each
  // key, and then a peak and a sum from each of four lanes.
  RECORD_TALLY_BYTES = 4 * 2 * 4,
  LONG_RECORD_BYTES = LONG_STEP_KEYS * 2 + RECORD_TALLY_BYTES,
  SHORT_RECORD_BYTES = SHORT_STEP_KEYS * 2 + RECORD_TALLY_BYTES,
};

typedef struct __attribute__((aligned(64))) {
  uint64_t pool_map[16];  // A tensor map for Hopper: the pool from keys on, a key to a row.
  POINTER(bf16) out;
  POINTER(const bf16) q;
  POINTER(const char) keys;    // Of head 0 in page 0.
  POINTER(const char) values;  // Likewise.
  POINTER(const Sequence) sequences;  // Null in dense attention, where key block b is "page" b.
  POINTER(const int) positions;
  POINTER(const int) last_keys;
  POINTER(const int) heap;
  // A full layer's partial results: [partial_slots, kv_heads, slot_pairs, head_dim + PARTIAL_EXTRA].
  // A window layer's weights: [tiles, kv_heads, window_steps, slot_pairs, 4 lanes].
  POINTER(float) partials;
  POINTER(float) spills;      // [SPILL_SLOTS, SPILL_BYTES]
  POINTER(int) spill_owners;  // [SPILL_SLOTS], zero where a slot is free.
  POINTER(uint32_t) counters;  // For the blocks of a launch to meet at. All are zero between launches.
  int64_t page_bytes;
  int key_bytes;   // From one key of a head to the next.
  int head_bytes;  // From one head of a block to the next.
  int out_stride;
  int q_stride;
  int sequence_count;
  int dense_rows;
  int has_pool_map;
  int group;
  int pages_per_block;
  int window;  // Zero in a full layer.
  int kv_heads;
  int ratio;  // Query heads for each KV head.
  int head_dim;
  int tile_pairs;     // The most pairs that the kernel takes in a tile.
  int slot_pairs;     // The most pairs that a tile of this launch has.
  int fixed_segments;  // Whether a full layer has the segments of order.cuh, or one for each block.
  int split_blocks;   // The most blocks that split tiles may take, for each KV head.
  int partial_slots;  // The most segments that split tiles may have together.
  int one_tile_each;  // Whether no sequence has more than one tile.
  int even_blocks;    // If not zero, every sequence is one tile and has this many blocks.
  int window_steps;   // The most steps that a tile of a window layer takes.
  int jobs;           // The most tiles and splits that there can be, for all KV heads together.
  uint32_t ratio_inverse;  // 2^31 / ratio, rounded up.
  float scale_log2;        // What turns a score into a power of two. It includes the scale of the keys.
  float value_scale;       // What the values were divided by when they were stored.
} Arguments;
