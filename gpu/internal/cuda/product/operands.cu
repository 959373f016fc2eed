// Kernels that decode quantized weights outside a product, and that make operands for
// cuBLAS and finish its results.
//
// Reference: the decoders of formats.cuh, as product.cuh uses them
// Check:     selfcheck/products_formats.go and library_test.go
// Benchmark: BenchmarkLayerProducts in kernelbench/product_test.go
#include "formats.cuh"
#include "operands.h"
#include "rows.cuh"

// Returns a row's weights from input 8·eight on, as eight bfloat16 without the row's scale.
template <class Decoder>
INLINE uint4 decode_eight(const Weights& w, int64_t row, unsigned eight) {
  const int64_t band = row / BAND_ROWS, row_in_band = row % BAND_ROWS;
  const uint4* const chunks = reinterpret_cast<const uint4*>(w.elements) + band * w.chunk_count * BAND_ROWS + row_in_band;
  const uint32_t* const records = reinterpret_cast<const uint32_t*>(w.records) + band * w.record_count * BAND_ROWS + row_in_band;
  const uint4 chunk = __ldg(&chunks[eight / WORD_PAIRS<Decoder> * BAND_ROWS]);
  const uint32_t record = Decoder::RECORD_INPUTS > 0 ? __ldg(&records[(8 * eight >> w.record_shift) * BAND_ROWS]) : 0;
  const auto weights_of = [&](uint32_t word) {
    return bits_of(times(pair_of(Decoder::pair(word, eight % 8, record)), two_to(DECODED_SHIFT)));
  };
  return {weights_of(chunk.x), weights_of(chunk.y), weights_of(chunk.z), weights_of(chunk.w)};
}

// A block makes a band. Eight threads in a row make 64 inputs of one of its rows.
template <class Decoder>
INLINE void dequantize(const DequantizeArguments& a) {
  const int64_t row = int64_t(blockIdx.x) * BAND_ROWS + threadIdx.x / 8 % BAND_ROWS;
  if (row >= a.rows) return;
  uint4* const to = static_cast<uint4*>(a.out) + row * (a.cols / 8);
  const unsigned first = threadIdx.x / (8 * BAND_ROWS) * 8 + threadIdx.x % 8;
#pragma unroll 4
  for (unsigned eight = first; eight < a.cols / 8; eight += DEQUANTIZE_THREADS / BAND_ROWS) to[eight] = decode_eight<Decoder>(a.weights, row, eight);
}

// A block makes a token's row.
template <class Decoder>
INLINE void embed(const QuantizedEmbedArguments& a) {
  const int64_t row = int64_t(a.ids[blockIdx.x * a.id_stride]) - a.first_id;
  bf16* const to = static_cast<bf16*>(a.out) + int64_t(blockIdx.x) * a.out_stride;
#pragma unroll 1
  for (int eight = threadIdx.x; eight < a.cols / 8; eight += blockDim.x) {
    Eight x{};
    if (row >= 0 && row < a.table_rows) {
      const uint4 decoded = decode_eight<Decoder>(a.table, row, eight);
      const float row_scale = a.table.row_scales ? a.table.row_scales[row] : 1;
      x = load8(reinterpret_cast<const bf16*>(&decoded));
      for (float& value : x.at) value = value * row_scale * a.scale;
    }
    store8(to + 8 * eight, x);
  }
}

#define READERS(DECODER, GROUP, RECORD)                                                                          \
  KERNEL dequantize_##DECODER##_##GROUP(const DequantizeArguments a) { dequantize<Decoder##DECODER<GROUP>>(a); } \
  KERNEL embed_##DECODER##_##GROUP(const QuantizedEmbedArguments a) { embed<Decoder##DECODER<GROUP>>(a); }

DECODERS(READERS)

// Multiplies each output by the scale of its row of the weights, as product.cuh does. Tokens
// run along the grid's x, and a thread takes eight outputs.
KERNEL scale_outputs(const ScaleArguments a) {
  const int output = 8 * (blockIdx.y * blockDim.x + threadIdx.x);
  if (output >= a.outputs) return;
  bf16* const place = static_cast<bf16*>(a.out) + int64_t(blockIdx.x) * a.out_stride + output;
  const Eight scales = load8(a.row_scales + output);
  Eight sums = load8(place);
#pragma unroll
  for (int i = 0; i < 8; i++) sums.at[i] = __fmul_rn(sums.at[i], scales.at[i]);
  store8(place, sums);
}

// Draws operands whose product shows the order of its sums. In the second half of
// the inputs, the weights repeat the first half with the sign changed, and x's even
// rows repeat it as it is. So those rows' exact results are zero, and what comes out
// is the rounding error alone. The odd rows show how a result is rounded. A block makes a row.
KERNEL fill_probe(const ProbeArguments a) {
  const int half = a.cols / 2;
  const bool repeats = a.is_weights || blockIdx.x % 2 == 0;
  for (int col = threadIdx.x; col < a.cols; col += blockDim.x) {
    const uint64_t place = uint64_t(blockIdx.x) * a.cols + (repeats ? col % half : col);
    const float sign = a.is_weights && col >= half ? -1 : 1;
    // Magnitudes differ widely, so that even a short sum is inexact.
    const float value = (2 * uniform(a.is_weights, place) - 1) * exp2f(-8 * uniform(2 + a.is_weights, place));
    static_cast<bf16*>(a.out)[int64_t(blockIdx.x) * a.cols + col] = __float2bfloat16_rn(sign * value);
  }
}
