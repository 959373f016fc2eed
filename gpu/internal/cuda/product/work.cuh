// How a product is cut into tiles, and how a tile's operands lie in shared memory.
//
// A tile is some tokens by some outputs, over all the inputs: the inputs are never
// split. A block takes every gridDim.x-th tile and walks along it in steps of DEPTH
// inputs. A step's slot in the ring holds x as [panel][token], and then the weights
// as [panel][row], or as their bands and then the bands of their records. A gated tile
// has the gate's rows and then up's.
#pragma once

#include "formats.cuh"
#include "product.h"
#include "ring.cuh"

// Shape is a line of the list in product.h, and what follows from it.
template <class Decoder_, int TOKENS_, int WARPS_, int TEAMS_, int DEPTH_>
struct Shape {
  using Decoder = Decoder_;
  static constexpr int TOKENS = TOKENS_, WARPS = WARPS_, TEAMS = TEAMS_, DEPTH = DEPTH_;
  static constexpr int MULTIPLYING_WARPS = TEAMS * WARPS;
  static constexpr bool QUANTIZED = Decoder::BITS < 16, HAS_RECORDS = Decoder::RECORD_INPUTS > 0;
  static constexpr bool FP8_X = TAKES_FP8_X<Decoder>;

  // The inputs in a panel of x, and of bfloat16 weights.
  static constexpr int PANEL_INPUTS = PANEL_ROW_BYTES / (FP8_X ? sizeof(fp8) : sizeof(bf16));
  // The bytes of one row in a step.
  static constexpr int X_BYTES = DEPTH / PANEL_INPUTS * PANEL_ROW_BYTES, WEIGHT_BYTES = DEPTH * Decoder::BITS / 8;
  static constexpr int PANELS = X_BYTES / PANEL_ROW_BYTES;
  static constexpr int WEIGHTS_IN_SLOT = TOKENS * X_BYTES;
};

// Returns where a byte of a row lies in panels. Rows are counted on from one panel to the next.
INLINE uint32_t place_in_panel(int row, int byte) { return swizzled(row * PANEL_ROW_BYTES + byte); }

// Moves a cursor on by at most a lap.
INLINE void skip_slots(Cursor& at, int slots) {
  at.slot += slots;
  if (at.slot < at.slots) return;
  at.slot -= at.slots;
  at.lap ^= 1;
}

struct Tile {
  int first_matrix;  // The expert's, which for a gated product is its gate.
  int first_token, tokens;
  int first_output, outputs;
};

template <class S>
struct Work {
  const ProductArguments& a;
  const uint32_t ring;
  const int steps = ceil_div(a.inputs, S::DEPTH);
  const int tile_rows = a.tile_outputs << a.gated;
  // A step has 2^step_record_shift of a row's records.
  const int step_record_shift = max(0, 31 - __clz(S::DEPTH) - a.weights.record_shift);
  const int output_tiles = ceil_div(a.outputs, a.tile_outputs);
  const int token_tiles = a.token_tiles ? __ldcg(a.token_tile_count) : ceil_div(a.tokens, a.tile_tokens);
  const int tiles = output_tiles * token_tiles;

  // Tiles that run at the same time share what they can in the cache: a dense
  // product's weights, or an expert's tokens.
  INLINE Tile tile(int index) const {
    if (a.token_tiles) {
      // A multiprocessor's own cache might still have an earlier layer's list.
      const TokenTile& listed = a.token_tiles[index / output_tiles];
      return tile({__ldcg(&listed.expert), __ldcg(&listed.first_token), __ldcg(&listed.tokens)}, index % output_tiles);
    }
    const int first_token = index % token_tiles * a.tile_tokens;
    return tile({0, first_token, min(a.tile_tokens, a.tokens - first_token)}, index / token_tiles);
  }

  INLINE Tile tile(TokenTile tokens, int output_tile) const {
    const int first_output = output_tile * a.tile_outputs;
    return {tokens.expert << a.gated, tokens.first_token, tokens.tokens, first_output, min(a.tile_outputs, a.outputs - first_output)};
  }

  // Returns the row of the whole weights that holds a tile's output. Half 1 is up.
  INLINE int64_t weight_row(const Tile& tile, int half, int output) const {
    return int64_t(tile.first_matrix + half) * a.outputs + tile.first_output + output;
  }

  INLINE uint32_t x_in(const Cursor& at) const { return ring + at.slot * a.slot_bytes; }
  INLINE uint32_t x_panel_in(const Cursor& at, int panel) const { return x_in(at) + panel * a.tile_tokens * PANEL_ROW_BYTES; }
  INLINE uint32_t weights_in(const Cursor& at) const { return x_in(at) + S::WEIGHTS_IN_SLOT; }
  INLINE uint32_t records_in(const Cursor& at) const { return weights_in(at) + tile_rows * S::WEIGHT_BYTES; }

  // The bytes of one row's records in a step, and the first of those records.
  INLINE int record_bytes() const { return S::HAS_RECORDS ? RECORD_BYTES << step_record_shift : 0; }
  INLINE int first_record(int step) const { return step * S::DEPTH >> a.weights.record_shift; }
};
