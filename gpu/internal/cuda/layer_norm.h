// The arguments of the kernel in layer_norm.cu, for both CUDA and Go.
#pragma once

#include "rows.h"

typedef struct {
  Rows out, in;
  POINTER(const float) in_bias;  // may be null
  POINTER(const float) gain;
  POINTER(const float) bias;
  int32_t cols;
  float eps;
} LayerNormArguments;
