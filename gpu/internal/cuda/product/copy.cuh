// How a product's operands reach shared memory. Both copiers write zeros past the last input.
#pragma once

#include "work.cuh"

// Calls copy(at, tile, step) for every stride-th of the block's steps from `first` on, each
// once its slot is empty. A stride is at most a lap.
template <class S, class Copy>
INLINE void for_each_step(const Work<S>& work, Cursor ring, int first, int stride, Copy copy) {
  int step = first;
  ring.slot = first;
  for (int index = blockIdx.x; index < work.tiles; index += gridDim.x) {
    const Tile tile = work.tile(index);
#pragma unroll 1
    for (; step < work.steps; step += stride) {
      await_phase(ring.emptied(), ring.lap ^ 1);
      copy(ring, tile, step);
      skip_slots(ring, stride);
    }
    step -= work.steps;
  }
}

#if __CUDA_ARCH__ >= 900

// Picks one thread of a warp, in a way that lets the compiler keep its work in uniform registers.
INLINE bool is_elected() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// Copies with Hopper's copy engine.
template <class S>
struct Copier {
  // The threads that arrive at a slot's barrier.
  static constexpr int THREADS = 1;

  const Work<S>& work;
  const ProductArguments& a = work.a;

  // Rows of an operand, as its tensor map counts them.
  struct Source {
    const TensorMapWords& map;
    int first_row, rows, matrix;
    uint64_t cache_policy;
  };

  static INLINE void copy_box(uint32_t to, const Source& source, int byte, int panel, uint32_t barrier) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                 " [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(to), "l"(&source.map), "r"(byte), "r"(source.first_row),
                 "r"(source.matrix), "r"(panel), "r"(barrier), "l"(source.cache_policy) : "memory");
  }

  // One copy is quicker than several. But it would fill a row's last, partial panel from the next row.
  INLINE void copy_step(uint32_t to, const Source& source, int step, uint32_t barrier) const {
    if (a.whole_panels) return copy_box(to, source, 0, step * S::PANELS, barrier);
#pragma unroll
    for (int panel = 0; panel < S::PANELS; panel++) {
      copy_box(to + panel * source.rows * PANEL_ROW_BYTES, source, (step * S::PANELS + panel) * PANEL_ROW_BYTES, 0, barrier);
    }
  }

  INLINE void copy_weights(const Cursor& at, const Tile& tile, int step) const {
    arrive_expecting(at.filled(), work.tile_rows * (S::WEIGHT_BYTES + work.record_bytes()) + a.tile_tokens * S::X_BYTES);
    const uint64_t policy = a.read_once ? EVICT_FIRST : EVICT_NORMAL;
    if constexpr (S::QUANTIZED) {
      // The maps of bands count in units of eight bytes, which is one byte of each row.
      const int band = tile.first_output / BAND_ROWS;
      copy_box(work.weights_in(at), {a.weight_map, band, 0, tile.first_matrix, policy}, step * S::WEIGHT_BYTES, 0, at.filled());
      if (!S::HAS_RECORDS) return;
      copy_box(work.records_in(at), {a.record_map, band, 0, tile.first_matrix, policy}, work.first_record(step) * RECORD_BYTES, 0, at.filled());
    } else {
      copy_step(work.weights_in(at), {a.weight_map, tile.first_output, work.tile_rows, tile.first_matrix, policy}, step, at.filled());
    }
  }

  INLINE void copy_x(const Cursor& at, const Tile& tile, int step) const {
    copy_step(work.x_in(at), {a.x_map, tile.first_token, a.tile_tokens, 0, EVICT_NORMAL}, step, at.filled());
  }

  // One thread copies the weights and another x. Weights never change, so the first lap
  // of them is copied while earlier kernels still run.
  INLINE void fill(const Cursor& ring, int warp) const {
    if (warp > 1 || !is_elected()) return;
    if (warp == 0) {
      for_each_step(work, ring, 0, 1, [&](const Cursor& at, const Tile& tile, int step) {
        // Once a slot has been emptied, the kernels ahead have ended.
        if (at.lap == 1 && at.slot == 0) release_next();
        copy_weights(at, tile, step);
      });
    } else {
      asm volatile("prefetch.tensormap [%0];" ::"l"(&a.x_map));
      await_inputs();
      release_next();
      for_each_step(work, ring, 0, 1, [&](const Cursor& at, const Tile& tile, int step) { copy_x(at, tile, step); });
    }
  }
};

#else

// Copies with cp.async, a chunk at a time. The weights get no cache policy. It saves under 2% of a step
// on an H200, and CUDA 12.9 makes an illegal instruction of such a copy if it folds a sum into the address.
template <class S>
struct Copier {
  // A step with few weights is small beside the work of finding its addresses, so there the
  // warps take the steps in turn. Otherwise they copy each step together.
  static constexpr bool IN_TURN = S::QUANTIZED && S::WARPS * WARP_ROWS * S::WEIGHT_BYTES <= 16 << 10;
  // The threads that copy one step, and arrive at its slot's barrier.
  static constexpr int THREADS = IN_TURN ? 32 : 32 * COPYING_WARPS;

  const Work<S>& work;
  const ProductArguments& a = work.a;
  const unsigned thread = threadIdx.x % THREADS;

  // Rows of an operand in global memory.
  struct Source {
    const char* first;
    int rows, row_bytes, stride_bytes;
  };

  // Copies one step of the rows, which are bfloat16, to panels of panel_rows rows from first_row on.
  INLINE void copy_rows(uint32_t panels, int panel_rows, int first_row, const Source& source, int step) const {
    constexpr int BYTES = S::X_BYTES, ROW_CHUNKS = BYTES / CHUNK < THREADS ? BYTES / CHUNK : THREADS, ROWS_AT_ONCE = THREADS / ROW_CHUNKS;
#pragma unroll
    for (int first_byte = 0; first_byte < BYTES; first_byte += ROW_CHUNKS * CHUNK) {
      const int byte = first_byte + thread % ROW_CHUNKS * CHUNK;
      const bool wanted = step * BYTES + byte < source.row_bytes;
      const char* from = source.first + thread / ROW_CHUNKS * source.stride_bytes + (wanted ? step * BYTES + byte : 0);
      const int panel_row = first_row + byte / PANEL_ROW_BYTES * panel_rows;
#pragma unroll 4
      for (int row = thread / ROW_CHUNKS; row < source.rows; row += ROWS_AT_ONCE) {
        copy_chunk(panels + place_in_panel(panel_row + row, byte % PANEL_ROW_BYTES), from, wanted);
        from += ROWS_AT_ONCE * source.stride_bytes;
      }
    }
  }

  // Copies step_bytes of each row from first_byte on, where the source's rows lie in bands.
  // step_bytes is a power of two. A thread copies the same chunks of each of its bands.
  INLINE void copy_bands(uint32_t to, const Source& source, int first_byte, int step_bytes) const {
    const int run_bytes = step_bytes * BAND_ROWS, band_bytes = source.row_bytes * BAND_ROWS;
    const int band_threads = min(THREADS, run_bytes / CHUNK), shift = 31 - __clz(band_threads);
    const int first_band = thread >> shift, bands_at_once = THREADS >> shift, bands = ceil_div(source.rows, BAND_ROWS);
#pragma unroll 1
    for (int byte = (thread & (band_threads - 1)) * CHUNK; byte < run_bytes; byte += THREADS * CHUNK) {
      const bool wanted = first_byte * BAND_ROWS + byte < band_bytes;
      const char* from = source.first + (first_band * band_bytes + (wanted ? first_byte * BAND_ROWS + byte : 0));
#pragma unroll 4
      for (int band = first_band; band < bands; band += bands_at_once) {
        copy_chunk(to + band * run_bytes + byte, from, wanted);
        from += bands_at_once * band_bytes;
      }
    }
  }

  INLINE void copy_weights(const Cursor& at, const Tile& tile, int step) const {
    const int row_bytes = a.weights.chunk_count * CHUNK, record_bytes = a.weights.record_count * RECORD_BYTES;
    for (int half = 0; half <= a.gated; half++) {
      const int64_t row = work.weight_row(tile, half, 0);
      const int row_in_tile = half * a.tile_outputs;
      const Source elements{a.weights.elements + row * row_bytes, tile.outputs, row_bytes, row_bytes};
      if constexpr (S::QUANTIZED) {
        copy_bands(work.weights_in(at) + row_in_tile * S::WEIGHT_BYTES, elements, step * S::WEIGHT_BYTES, S::WEIGHT_BYTES);
        if (!S::HAS_RECORDS) continue;
        const Source records{a.weights.records + row * record_bytes, tile.outputs, record_bytes, record_bytes};
        copy_bands(work.records_in(at) + row_in_tile * work.record_bytes(), records, work.first_record(step) * RECORD_BYTES, work.record_bytes());
      } else {
        copy_rows(work.weights_in(at), work.tile_rows, row_in_tile, elements, step);
      }
    }
  }

  INLINE void copy_x(const Cursor& at, const Tile& tile, int step) const {
    const int stride_bytes = 2 * a.x_stride;
    const Source source{a.x + int64_t(tile.first_token) * stride_bytes, tile.tokens, 2 * a.inputs, stride_bytes};
    copy_rows(work.x_in(at), a.tile_tokens, 0, source, step);
    arrive_after_copies(at.filled());
  }

  INLINE void fill(const Cursor& ring, int warp) const {
    const int turns = IN_TURN ? min(COPYING_WARPS, a.slots) : 1, turn = IN_TURN ? warp : 0;
    if (turn >= turns) return;
    for_each_step(work, ring, turn, turns, [&](const Cursor& at, const Tile& tile, int step) {
      copy_weights(at, tile, step);
      copy_x(at, tile, step);
    });
    commit_copies();
    await_copies(0);
  }
};

#endif
