// The formats of weights. Each is a decoder that turns a row's stored words into
// bfloat16, with its groups' scales applied and one rounding. All that multiplies sees
// only those values, so a format rounds in the same way whichever kernel runs. A row's
// own scale is no part of a decoder: it multiplies the finished sum.
//
// A row's elements are stored in chunks of 16 bytes. Word t of a chunk holds the pairs of
// inputs that lane t of four gives to a matrix instruction: pair p of the word is inputs
// 8p + 2t and 8p + 2t + 1 of the chunk. For bfloat16 that is the plain order, which
// cuBLAS reads too. A *record* is a word that holds the scales and zeros of a run of a
// row's inputs. product.h says where chunks and records lie.
//
// A quantized decoder is a template of GROUP, the fewest inputs that share a scale. It has:
//
//   BITS            the size of an element
//   RECORD_INPUTS   the fewest inputs that share a record, or zero if it has none
//   place           an element's bits at their places in a word, for pair p and input 0 or 1 of it
//   record          the record of a row's inputs from `first` on
//   pair            the weights of a word for inputs 8·eight to 8·eight + 7 of a run of 64
//
// No decoder converts a number. It moves an element's bits into a float whose exponent is
// zero or small, and the scale in the record is raised by as much as that lowers the value.
#pragma once

#include "tiles.cuh"

// Decoded weights are the real ones over this, which leaves exponents to spare for the
// raised scales. Being a power of two, it changes no rounding.
constexpr int DECODED_SHIFT = 32;
constexpr float DECODED_UNIT = 1ll << DECODED_SHIFT;

// Arithmetic on pairs of bfloat16.
using Pair = __nv_bfloat162;

INLINE Pair pair_of(uint32_t bits) { return *reinterpret_cast<const Pair*>(&bits); }
INLINE uint32_t bits_of(Pair pair) { return *reinterpret_cast<const uint32_t*>(&pair); }
INLINE Pair times(Pair a, Pair b) { return __hmul2_rn(a, b); }
INLINE Pair twice(Pair pair, int half) { return half == 0 ? __low2bfloat162(pair) : __high2bfloat162(pair); }

// Returns 2^exponent twice, for a normal bfloat16.
INLINE Pair two_to(int exponent) { return pair_of((127 + exponent) * 0x00800080u); }

// Returns a scale as two bfloat16: the nearest one in the high half, and the remainder in the
// low half. That holds a float16 exactly, and a float32 to 17 bits.
INLINE uint32_t split_scale(float scale) { return pack_bf16(scale - round_bf16(scale), scale); }

// Multiplies by a split scale. The remainder's product is too small for its own rounding to matter.
INLINE Pair times_split(Pair values, uint32_t scale) {
  return __hfma2(values, twice(pair_of(scale), 1), times(values, twice(pair_of(scale), 0)));
}

// In a bfloat16 an e4m3 value needs bit 15 for its sign, and bits 10 to 4. Pair 0 lies
// there, and pair 1 in the bits that remain.
INLINE uint32_t place_fp8(uint32_t element, int p, int input) {
  const uint32_t sign = element >> 7, size = element & 0x7f;
  const uint32_t half = p == 0 ? sign << 15 | size << 4 : sign << 11 | (size & 0x70) << 8 | (size & 0xf);
  return half << 16 * input;
}

// Returns pair p of such a word, times 2^-120.
INLINE Pair placed_fp8_pair(uint32_t word, int p) {
  return pair_of(p == 0 ? word & 0x87f087f0 : (word << 4 & 0x80f080f0) | (word >> 4 & 0x07000700));
}

// Returns pair p of a word of nibbles, times 2^-133 for an even p and 2^-129 for an odd one.
INLINE Pair nibble_pair(uint32_t word, int p) { return pair_of((p < 2 ? word : word >> 8) & (p % 2 == 0 ? 0x000f000f : 0x00f000f0)); }

// RowGroups is the scales and zeros of one row's groups while it is loaded.
struct RowGroups {
  const float* scales;
  const uint8_t* zeros;
  int group, inputs;

  // A record may reach past the row's end, where x is zero.
  INLINE float scale(int input) const { return scales[min(input, inputs - 1) / group]; }
  INLINE uint32_t zero(int input) const { return zeros[min(input, inputs - 1) / group]; }
};

template <int GROUP>
struct DecoderBF16 {
  static constexpr int BITS = 16, RECORD_INPUTS = 0;

  static INLINE uint32_t pair(uint32_t word, int eight, uint32_t record) { return word; }
};

// e4m3 with no groups.
template <int GROUP>
struct DecoderROW8 {
  static constexpr int BITS = 8, RECORD_INPUTS = 0;

  static INLINE uint32_t place(uint32_t element, int p, int input) { return place_fp8(element, p, input); }

  static INLINE uint32_t pair(uint32_t word, int eight, uint32_t record) {
    return bits_of(times(placed_fp8_pair(word, eight % 2), two_to(120 - DECODED_SHIFT)));
  }
};

// The same for Hopper, whose products give the elements to fp8 instructions as they are,
// with x in e4m3 too (quantize.cu). Only an embedding is decoded.
template <int GROUP>
struct DecoderNATIVE8 {
  static constexpr int BITS = 8, RECORD_INPUTS = 0;

  static INLINE uint32_t place(uint32_t element, int p, int input) { return element << 8 * (2 * p + input); }

  static INLINE uint32_t pair(uint32_t word, int eight, uint32_t record) {
    return bits_of(times(pair_of(widen_fp8<0, 1>(word >> 16 * (eight % 2))), two_to(-DECODED_SHIFT)));
  }
};

// e4m3 in groups. The record is a split scale.
template <int GROUP>
struct DecoderFP8 {
  static constexpr int BITS = 8, RECORD_INPUTS = GROUP;

  static INLINE uint32_t place(uint32_t element, int p, int input) { return place_fp8(element, p, input); }
  static INLINE uint32_t record(const RowGroups& row, int first) { return split_scale(row.scale(first) * (0x1p120f / DECODED_UNIT)); }

  static INLINE uint32_t pair(uint32_t word, int eight, uint32_t record) {
    return bits_of(times_split(placed_fp8_pair(word, eight % 2), record));
  }
};

// What raises the scale of an integer that lies in the lowest bits of a bfloat16.
constexpr float INTEGER_RAISE = 0x1p133 / DECODED_UNIT;

// Integers of 8 bits. The record is a float32 scale of 16 significant bits, with the zero
// in its lowest byte. Both products of the scale are then exact in float32.
template <int GROUP>
struct DecoderINT8 {
  static constexpr int BITS = 8, RECORD_INPUTS = GROUP;

  static INLINE uint32_t place(uint32_t element, int p, int input) { return element << 8 * (2 * p + input); }

  static INLINE uint32_t record(const RowGroups& row, int first) {
    return (__float_as_uint(row.scale(first) * INTEGER_RAISE) + 0x80 & 0xffffff00) | row.zero(first);
  }

  // Returns a byte of a word, times 2^-133.
  static INLINE float byte_of(uint32_t word, int byte) { return __uint_as_float(__byte_perm(word, 0, 0x4044 | byte << 8)); }

  static INLINE uint32_t pair(uint32_t word, int eight, uint32_t record) {
    const float scale = __uint_as_float(record & 0xffffff00);
    const float offset = __fmul_rn(byte_of(record, 0), -scale);
    const int byte = 2 * (eight % 2);
    return pack_bf16(__fmaf_rn(byte_of(word, byte), scale, offset), __fmaf_rn(byte_of(word, byte + 1), scale, offset));
  }
};

// Any integers of 4 bits. The record is a split scale whose remainder has 4 significant
// bits, with the zero in its lowest nibble. That still holds a float16 exactly.
template <int GROUP>
struct DecoderINT4 {
  static constexpr int BITS = 4, RECORD_INPUTS = GROUP;

  static INLINE uint32_t place(uint32_t element, int p, int input) { return element << (4 * p + 16 * input); }

  static INLINE uint32_t record(const RowGroups& row, int first) {
    return (split_scale(row.scale(first) * INTEGER_RAISE) + 8 & 0xfffffff0) | row.zero(first);
  }

  static INLINE uint32_t pair(uint32_t word, int eight, uint32_t record) {
    const Pair minus_zero = twice(pair_of(record & 0xf | 0x8000), 0);
    const Pair values = __hfma2(nibble_pair(word, eight % 4), two_to(eight % 2 == 0 ? 0 : -4), minus_zero);
    return bits_of(times_split(values, record & 0xfffffff0));
  }
};

// Symmetric integers of 4 bits with bfloat16 scales, of which the record has two. Eight
// times such a scale is exact, so one instruction both subtracts the zero and scales.
template <int GROUP>
struct DecoderSYMMETRIC4 {
  static constexpr int BITS = 4, RECORD_INPUTS = 2 * GROUP;

  static INLINE uint32_t place(uint32_t element, int p, int input) { return element << (4 * p + 16 * input); }

  static INLINE uint32_t record(const RowGroups& row, int first) {
    return pack_bf16(row.scale(first) * INTEGER_RAISE, row.scale(first + GROUP) * INTEGER_RAISE);
  }

  static INLINE uint32_t pair(uint32_t word, int eight, uint32_t record) {
    // This is -8 times 2^-133.
    constexpr uint32_t MINUS_EIGHTS = 0x80088008;
    const Pair scales = eight % 2 == 0 ? pair_of(record) : times(pair_of(record), two_to(-4));
    const Pair offsets = times(pair_of(record), pair_of(MINUS_EIGHTS));
    const int group = 8 * eight / GROUP % 2;
    return bits_of(__hfma2(nibble_pair(word, eight % 4), twice(scales, group), twice(offsets, group)));
  }
};

// e2m1. The record has four e4m3 scales, whose products with an element are exact.
template <int GROUP>
struct DecoderFP4 {
  static constexpr int BITS = 4, RECORD_INPUTS = 4 * GROUP;

  // In a bfloat16 an element needs bit 15 for its sign, and bits 8 to 6. Pairs 0 to 2 lie 3p
  // bits below those places, and pair 3 takes the bits that remain.
  static INLINE uint32_t place(uint32_t element, int p, int input) {
    const uint32_t sign = element >> 3, size = element & 7;
    const uint32_t half = p < 3 ? (sign << 15 | size << 6) >> 3 * p : sign << 14 | (size & 4) << 11 | (size & 3) << 10;
    return half << 16 * input;
  }

  // Returns pair p of a word, times 2^-126.
  static INLINE Pair elements(uint32_t word, int p) {
    return pair_of(p < 3 ? word << 3 * p & 0x81c081c0 : (word << 1 & 0x80008000) | (word >> 5 & 0x01000100) | (word >> 4 & 0x00c000c0));
  }

  static INLINE uint32_t record(const RowGroups& row, int first) {
    uint32_t bytes = 0;
    for (int i = 0; i < 4; i++) bytes |= place_fp8(fp8(row.scale(first + i * GROUP)).__x, i / 2, i % 2);
    return bytes;
  }

  static INLINE uint32_t pair(uint32_t word, int eight, uint32_t record) {
    const int group = 8 * eight / GROUP % 4;
    const Pair scales = times(times(placed_fp8_pair(record, group / 2), two_to(120)), two_to(126 - DECODED_SHIFT));
    return bits_of(times(elements(word, eight % 4), twice(scales, group % 2)));
  }
};

// Whether a decoder's products take x in e4m3.
template <class Decoder>
constexpr bool TAKES_FP8_X = false;
template <int GROUP>
constexpr bool TAKES_FP8_X<DecoderNATIVE8<GROUP>> = true;

// The pairs in a word, and so also the runs of eight inputs in a chunk.
template <class Decoder>
constexpr int WORD_PAIRS = 16 / Decoder::BITS;
