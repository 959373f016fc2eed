// How a warp gets the weights of one panel from a slot of the ring into its fragments.
#pragma once

#include "instructions.cuh"

// Stored is what a thread loads for one panel. Each pair is side 0 and side 1.
template <class S>
struct Stored {
  using Decoder = typename S::Decoder;
  // One ldmatrix takes two chunks of each row.
  static constexpr int LOADS = S::PANEL_INPUTS * Decoder::BITS / 8 / (2 * CHUNK);
  static constexpr int RECORDS = S::HAS_RECORDS ? S::PANEL_INPUTS / Decoder::RECORD_INPUTS : 1;

  uint32_t words[LOADS][4];  // each as [chunk][side]
  uint32_t records[RECORDS][2];
};

template <class S>
struct FragmentLoader {
  using Decoder = typename S::Decoder;

  const Work<S>& work;
  const int warp;  // in its team
  const ProductArguments& a = work.a;
  const int lane = threadIdx.x % 32;

  // A thread gets the sums of rows g and g + 8 of the warp's fragment, which are its
  // sides 0 and 1. They are one output's gate and up, or else two adjacent outputs.
  // Those are swapped from g = 4 on, so that a side's eight rows use all banks.
  INLINE int output_of(int g, int side) const { return a.gated ? 8 * warp + g : 16 * warp + 2 * g + (side ^ g / 4); }
  INLINE int half_of(int side) const { return a.gated ? side : 0; }
  INLINE unsigned row_of(int g, int side) const { return half_of(side) * a.tile_outputs + min(output_of(g, side), a.tile_outputs - 1); }

  // Returns where a row starts among bands that have step_bytes of each row, in items of item_bytes.
  static INLINE uint32_t place_in_bands(unsigned row, int step_bytes, int item_bytes) {
    return row / BAND_ROWS * BAND_ROWS * step_bytes + row % BAND_ROWS * item_bytes;
  }

  // The row whose address this lane gives to ldmatrix.
  const unsigned loaded_row = row_of(lane % 8, lane / 8 % 2);
  // Where each side's records start.
  const uint32_t first_records[2] = {place_in_bands(row_of(lane / 4, 0), work.record_bytes(), RECORD_BYTES),
                                     place_in_bands(row_of(lane / 4, 1), work.record_bytes(), RECORD_BYTES)};

  // Returns the address that this lane gives for a panel's load number i.
  INLINE uint32_t chunk_in(const Cursor& at, int panel, int i) const {
    if constexpr (S::QUANTIZED) {
      const int chunk = 2 * (panel * Stored<S>::LOADS + i) + lane / 16;
      return work.weights_in(at) + place_in_bands(loaded_row, S::WEIGHT_BYTES, CHUNK) + chunk * BAND_ROWS * CHUNK;
    } else {
      // Under the swizzle, an exclusive or moves along the row.
      return (work.weights_in(at) + place_in_panel(panel * work.tile_rows + loaded_row, lane / 16 * CHUNK)) ^ 2 * i * CHUNK;
    }
  }

  INLINE void load(Stored<S>& stored, const Cursor& at, int panel) const {
#pragma unroll
    for (int i = 0; i < Stored<S>::LOADS; i++) load_matrices(stored.words[i], chunk_in(at, panel, i));
    if constexpr (S::HAS_RECORDS) {
      static_assert(S::PANELS * Stored<S>::RECORDS <= MOST_STEP_RECORDS);
#pragma unroll
      for (int i = 0; i < 2 * Stored<S>::RECORDS; i++) {
        const int side = i % 2;
        const uint32_t address = work.records_in(at) + first_records[side] + a.record_places[panel * Stored<S>::RECORDS + i / 2];
        asm volatile("ld.shared.b32 %0, [%1];" : "=r"(stored.records[i / 2][side]) : "r"(address) : "memory");
      }
    }
  }

  INLINE void decode(Fragments& weights, const Stored<S>& stored) const {
#pragma unroll
    for (int i = 0; i < 16; i++) {
      const int side = i % 2, eight = i / 2, chunk = S::FP8_X ? eight : eight / WORD_PAIRS<Decoder>;
      const uint32_t record = S::HAS_RECORDS ? stored.records[eight * Stored<S>::RECORDS / 8][side] : 0;
      const uint32_t word = stored.words[chunk / 2][chunk % 2 * 2 + side];
      weights[i / 4][i % 4] = S::FP8_X ? word : Decoder::pair(word, eight, record);
    }
  }
};
