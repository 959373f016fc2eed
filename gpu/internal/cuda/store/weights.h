// The arguments of the kernels in weights.cu, for both CUDA and Go.
#pragma once

#include "../pointer.h"

typedef struct {
  POINTER(void) elements;      // [rows, cols]
  POINTER(float) row_scales;   // for fp8
  POINTER(const void) source;  // [rows, cols], or null for random values
  uint64_t seed;
  int32_t first_row;  // The place of these rows in their matrix decides their random values.
  int32_t cols;
  int32_t source_format;  // an ops.DType
  float bound;            // of the random values
} ConvertArguments;
