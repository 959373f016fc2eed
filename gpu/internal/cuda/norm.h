// The arguments of the kernels in norm.cu, for both CUDA and Go.
#pragma once

#include "rows.h"

// These keep a norm small enough to share a multiprocessor with the product behind it.
enum {
  // A thread holds this many pieces of a row, of eight elements each.
  PIECES = 2,
  MOST_NORM_THREADS = 512,
};

typedef struct {
  Rows dst, x;
  POINTER(const float) gain;
  int32_t cols;
  float eps;
} NormArguments;

// AddArguments is an ops.Residual.
typedef struct {
  Rows x, y, next;
  POINTER(const float) post_gain;
  POINTER(const float) next_gain;
  int32_t rows, cols;
  float scale, eps;
} AddArguments;

typedef struct {
  AddArguments add;
  Rows outs[2];
  POINTER(const float) gains[2];
} ForkArguments;

typedef struct {
  AddArguments add;
  Rows z;
  POINTER(const float) y_gain;
  POINTER(const float) z_gain;
} JoinArguments;
