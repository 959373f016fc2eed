// Stores quantized rows as a decoder reads them. One block has one row.
//
// Reference: ops.QuantizedRows.Dequantize
// Check:     the Quantized cases of selfcheck/products_formats.go
// Benchmark: none; the bus is far slower
#include "formats.cuh"
#include "operands.h"

// Returns the bits of a row's element, or zero past its end.
template <int BITS>
INLINE uint32_t element_of(const PackArguments& a, int col) {
  if (col >= a.cols) return 0;
  const int64_t bit = (int64_t(blockIdx.x) * a.cols + col) * BITS;
  return a.elements[bit / 8] >> bit % 8 & (1 << BITS) - 1;
}

template <class Decoder>
INLINE void pack(const PackArguments& a) {
  constexpr int PAIRS = WORD_PAIRS<Decoder>, CHUNK_WORDS = 4;
  const Weights& w = a.weights;
  const int64_t row = a.first_row + blockIdx.x, band = row / BAND_ROWS;

  uint32_t* const words = reinterpret_cast<uint32_t*>(w.elements) + (band * w.chunk_count * BAND_ROWS + row % BAND_ROWS) * CHUNK_WORDS;
#pragma unroll 1
  for (int i = threadIdx.x; i < w.chunk_count * CHUNK_WORDS; i += blockDim.x) {
    const int chunk = i / CHUNK_WORDS, t = i % CHUNK_WORDS;
    uint32_t word = 0;
    for (int p = 0; p < PAIRS; p++) {
      for (int input = 0; input < 2; input++) {
        word |= Decoder::place(element_of<Decoder::BITS>(a, 8 * (chunk * PAIRS + p) + 2 * t + input), p, input);
      }
    }
    words[chunk * BAND_ROWS * CHUNK_WORDS + t] = word;
  }

  if constexpr (Decoder::RECORD_INPUTS > 0) {
    const int64_t first_group = int64_t(blockIdx.x) * ceil_div(a.cols, a.group_cols);
    const RowGroups groups{a.group_scales + first_group, a.group_zeros + first_group, a.group_cols, a.cols};
    uint32_t* const records = reinterpret_cast<uint32_t*>(w.records) + band * w.record_count * BAND_ROWS + row % BAND_ROWS;
    for (int i = threadIdx.x; i < w.record_count; i += blockDim.x) records[i * BAND_ROWS] = Decoder::record(groups, i << w.record_shift);
  }
  if (w.row_scales && threadIdx.x == 0) w.row_scales[row] = a.row_scales[blockIdx.x];
}

#define PACK(DECODER, GROUP, RECORD)                               \
  static_assert(Decoder##DECODER<GROUP>::RECORD_INPUTS == RECORD); \
  KERNEL pack_##DECODER##_##GROUP(const PackArguments a) { pack<Decoder##DECODER<GROUP>>(a); }

DECODERS(PACK)
