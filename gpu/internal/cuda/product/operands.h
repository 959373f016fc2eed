// The arguments of the kernels in operands.cu and pack.cu, for both CUDA and Go.
#pragma once

#include "product.h"

// The size of a block that dequantizes a band.
enum { DEQUANTIZE_THREADS = 256 };

typedef struct {
  POINTER(void) out;  // bfloat16 [rows, cols]
  Weights weights;
  int32_t rows, cols;
} DequantizeArguments;

// These are as in ops.Device.Embed.
typedef struct {
  POINTER(void) out;  // bfloat16 [tokens, cols]
  Weights table;
  POINTER(const int32_t) ids;
  int32_t out_stride, id_stride;  // in elements
  int32_t first_id, table_rows, cols;
  float scale;
} QuantizedEmbedArguments;

typedef struct {
  POINTER(void) out;  // bfloat16 [tokens, outputs]
  POINTER(const float) row_scales;
  int32_t out_stride, outputs;
} ScaleArguments;

// A thread of quantize_x holds up to so many chunks of its row.
enum { QUANTIZE_CHUNKS = 4 };

typedef struct {
  POINTER(void) out;       // e4m3 [tokens, chunks of 16]
  POINTER(float) scales;   // one for each token
  POINTER(const void) x;   // bfloat16 [tokens, inputs]
  int32_t x_stride, inputs;
} QuantizeArguments;

// These rows go to the matrix from first_row on. They lie as in ops.QuantizedRows.
typedef struct {
  Weights weights;
  POINTER(const uint8_t) elements;
  POINTER(const float) group_scales;
  POINTER(const uint8_t) group_zeros;
  POINTER(const float) row_scales;  // read if the matrix has row scales
  int32_t first_row, cols, group_cols;
} PackArguments;

typedef struct {
  POINTER(void) out;  // bfloat16 [rows, cols]
  int32_t cols;
  int32_t is_weights;  // or else x
} ProbeArguments;
