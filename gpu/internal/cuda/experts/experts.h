// The arguments of the kernels in experts.cu, for both CUDA and Go.
#pragma once

#include "../product/product.h"

enum {
  // experts_sort has a thread for each expert, and experts_route a lane for each choice.
  MOST_EXPERTS = 1024,
  MOST_CHOSEN = 32,
  // experts_route_few has a warp for each row.
  FEW_ROWS = 16,
  // A thread of experts_gather or experts_mix moves this many columns.
  THREAD_COLS = 8,
};

typedef struct {
  POINTER(void) out;       // bfloat16 [rows, hidden]
  POINTER(const void) in;  // the same
  POINTER(const float) logits;
  POINTER(const float) scales;
  // These have an entry for each choice, by row and then from the best expert down.
  POINTER(int32_t) chosen_experts;
  POINTER(float) shares;
  POINTER(int32_t) places;  // in the order by expert
  // These are bfloat16 [choices, hidden], in the order by expert.
  POINTER(void) sorted_in;
  POINTER(const void) sorted_out;
  POINTER(TokenTile) tiles;
  POINTER(int32_t) tile_count;
  int32_t out_stride, in_stride, logit_stride;  // in elements
  int32_t rows, hidden, experts, chosen, tile_tokens;
} ExpertsArguments;
