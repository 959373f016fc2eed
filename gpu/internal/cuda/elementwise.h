// The arguments of the kernels in elementwise.cu, for both CUDA and Go.
#pragma once

#include "rows.h"

typedef struct {
  Rows dst;
  POINTER(const void) table;  // bfloat16 [table_rows, cols]
  POINTER(const int32_t) ids;
  int32_t id_stride, first_id, table_rows, cols;
  float scale;
} EmbedArguments;

typedef struct {
  Rows dst, gate, up;
  int32_t cols, activation;
} GateArguments;

typedef struct {
  Rows dst, x;
  int32_t cols;
  float low, high;
} ClampArguments;

typedef struct {
  Rows out, in;
  POINTER(const float) bias;  // null if there is no gain either
  POINTER(const float) gain;
  int32_t cols, width, side;
  float scale;
} PoolArguments;

typedef struct {
  POINTER(char) dst;
  POINTER(const char) src;
  int64_t dst_stride, src_stride;  // in bytes
  POINTER(const int32_t) rows;     // null, or the source of each row
  int64_t rows_stride;
  int32_t pieces, piece_bytes;  // The second is 16, 4 or 1.
} CopyArguments;
