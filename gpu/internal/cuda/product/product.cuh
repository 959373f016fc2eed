// out = x·wᵀ, plain or gated, dense or grouped by expert, for any number of tokens
// and any format of w. An output is one sum over all inputs, in their order.
//
// Reference: Linear and GatedLinear in gpu/internal/cpu/linear.go
// Check:     products*.go in selfcheck
// Benchmark: BenchmarkLayerProducts in kernelbench/product_test.go
#pragma once

#include "activation.cuh"
#include "copy.cuh"
#include "fragments.cuh"
#include "relay.cuh"

// One of the warps that multiply. Rows and tokens that a tile lacks read whatever
// is in shared memory, which reaches only their own sums.
template <class S>
struct Multiplier {
  using Sums = float[S::TOKENS / 8][4];

  const Work<S>& work;
  const Relay<S> relay;
  const ProductArguments& a = work.a;
  const int lane = threadIdx.x % 32;
  const FragmentLoader<S> loader{work, relay.warp};

  // Warps that run an instruction together all have work, or none has.
  INLINE bool has_work(const Tile& tile) const {
    const int first_warp = relay.warp / INSTRUCTION_WARPS * INSTRUCTION_WARPS;
    return first_warp * WARP_ROWS < (tile.outputs << a.gated);
  }

  // A lone team loads and decodes each panel while the one before it is added.
  INLINE void add_step_alone(Sums& sums, const Cursor& at) const {
    Stored<S> stored[S::PANELS];
    Fragments weights[S::PANELS];
#pragma unroll
    for (int panel = 0; panel < LOAD_AHEAD && panel < S::PANELS; panel++) loader.load(stored[panel], at, panel);
    loader.decode(weights[0], stored[0]);
#pragma unroll
    for (int panel = 0; panel < S::PANELS; panel++) {
      start_panels<S, 1>(sums, &weights[panel], work.x_panel_in(at, panel), 0);
      await_earlier_panels();
      if (panel + LOAD_AHEAD < S::PANELS) loader.load(stored[panel + LOAD_AHEAD], at, panel + LOAD_AHEAD);
      if (panel + 1 < S::PANELS) loader.decode(weights[panel + 1], stored[panel + 1]);
    }
    await_sums(sums);
    at.give_back();
  }

  // One of several teams decodes its whole step first, so that it holds the sums only to add.
  INLINE void add_step_in_turn(Sums& sums, const Cursor& at, int step) const {
    Stored<S> stored[S::PANELS];
    Fragments weights[S::PANELS];
#pragma unroll
    for (int panel = 0; panel < S::PANELS; panel++) loader.load(stored[panel], at, panel);
#pragma unroll
    for (int panel = 0; panel < S::PANELS; panel++) {
      loader.decode(weights[panel], stored[panel]);
      hold(weights[panel]);
    }
    relay.await_turn();
    relay.take(sums);
    start_panels<S, S::PANELS>(sums, weights, work.x_in(at), a.tile_tokens * PANEL_ROW_BYTES);
    await_sums(sums);
    relay.leave(sums, step == work.steps - 1);
    at.give_back();
    relay.end_turn();
  }

  // Scales multiply the finished sums. They are loaded before the sums are made, so that nothing waits for them.
  struct Scales {
    // The scale of each side's row, or 1 in a format without.
    float rows[2];
    // With x in fp8, those of the tile's tokens 32i + lane.
    float tokens[ceil_div(S::TOKENS, 32)];
  };

  INLINE bool has_row_scales() const { return S::QUANTIZED && a.weights.row_scales; }

  INLINE void load_row_scales(Scales& scales, const Tile& tile) const {
#pragma unroll
    for (int side = 0; side < 2; side++) {
      const int output = min(loader.output_of(lane / 4, side), tile.outputs - 1);
      scales.rows[side] = has_row_scales() ? __ldg(&a.weights.row_scales[work.weight_row(tile, loader.half_of(side), output)]) : 1;
    }
  }

  INLINE void load_token_scales(Scales& scales, const Tile& tile) const {
#pragma unroll
    for (int i = 0; i < ceil_div(S::TOKENS, 32); i++) scales.tokens[i] = a.token_scales[tile.first_token + min(32 * i + lane, tile.tokens - 1)];
  }

  INLINE void scale_fp8_sums(Sums& sums, const Scales& scales) const {
#pragma unroll
    for (int i = 0; i < S::TOKENS / 4; i++) {
      const int n = i / 2, odd = i % 2;
      const float token = __shfl_sync(ALL_LANES, scales.tokens[n / 4], n % 4 * 8 + lane % 4 * 2 + odd);
#pragma unroll
      for (int side = 0; side < 2; side++) sums[n][2 * side + odd] = __fmul_rn(__fmul_rn(sums[n][2 * side + odd], scales.rows[side]), token);
    }
  }

  INLINE void scale_decoded_sums(Sums& sums, const Scales& scales) const {
    // Rounding first gives the bits of cuBLAS followed by scale_outputs.
    const bool rounds = has_row_scales() && !a.out_is_f32;
#pragma unroll
    for (int i = 0; i < S::TOKENS / 2; i++) {
      float& sum = sums[i / 4][i % 4];
      sum = __fmul_rn(rounds ? round_bf16(sum) : sum, DECODED_UNIT * scales.rows[i % 4 / 2]);
    }
  }

  // Calls store(place, side 0, side 1) for each of this thread's tokens.
  template <class T, class Store>
  INLINE void write_each(const Sums& sums, const Tile& tile, int output, Store store) const {
    const int first = lane % 4 * 2, left = tile.tokens - first;
    T* out = static_cast<T*>(a.out) + int64_t(tile.first_token + first) * a.out_stride + tile.first_output + output;
#pragma unroll
    for (int n = 0; n < S::TOKENS / 8; n++) {
      if (8 * n < left) store(out, sums[n][0], sums[n][2]);
      if (8 * n + 1 < left) store(out + a.out_stride, sums[n][1], sums[n][3]);
      out += 8 * a.out_stride;
    }
  }

  INLINE void write(const Sums& sums, const Tile& tile) const {
    const bool swapped = lane / 4 >= 4;
    const int output = loader.output_of(lane / 4, swapped);
    if (output >= tile.outputs) return;
    if (a.gated) {
      // Rounding first gives the bits of a plain product followed by the gate kernel.
      write_each<bf16>(sums, tile, output, [&](bf16* place, float gate, float up) {
        *place = __float2bfloat16_rn(apply_gate(round_bf16(gate), round_bf16(up), a.activation));
      });
    } else if (a.out_is_f32) {
      write_each<float>(sums, tile, output, [&](float* place, float first, float second) {
        place[0] = swapped ? second : first;
        if (output + 1 < tile.outputs) place[1] = swapped ? first : second;
      });
    } else {
      write_each<bf16>(sums, tile, output, [&](bf16* place, float first, float second) {
        *reinterpret_cast<uint32_t*>(place) = pack_bf16(swapped ? second : first, swapped ? first : second);
      });
    }
  }

  // The teams take the block's steps in turn, and count on from one tile to the next.
  INLINE void run(Cursor ring) const {
    relay.begin();
    int step = relay.team;
    ring.slot = relay.team;
    for (int index = blockIdx.x; index < work.tiles; index += gridDim.x) {
      const Tile tile = work.tile(index);
      Scales scales;
      load_row_scales(scales, tile);
      // Releasing the next kernel only after the wait bounds how far ahead it can start.
      if (index == blockIdx.x) {
        await_inputs();
        release_next();
      }
      if constexpr (S::FP8_X) load_token_scales(scales, tile);
      if (has_work(tile)) {
        add_tile(ring, step, tile, scales);
      } else {
        pass_tile(ring, step);
      }
      step -= work.steps;
    }
    relay.end(step == 0);
  }

  INLINE void add_tile(Cursor& ring, int& step, const Tile& tile, const Scales& scales) const {
    Sums sums = {};
#pragma unroll 1
    for (; step < work.steps; step += S::TEAMS) {
      await_phase(ring.filled(), ring.lap);
      if constexpr (S::TEAMS == 1) {
        add_step_alone(sums, ring);
      } else {
        add_step_in_turn(sums, ring, step);
      }
      skip_slots(ring, S::TEAMS);
    }
    const bool took_last_step = step - S::TEAMS == work.steps - 1;
    if (S::TEAMS > 1 && !took_last_step) return;
    if constexpr (S::FP8_X) {
      scale_fp8_sums(sums, scales);
    } else if constexpr (S::QUANTIZED) {
      scale_decoded_sums(sums, scales);
    }
    write(sums, tile);
  }

  INLINE void pass_tile(Cursor& ring, int& step) const {
#pragma unroll 1
    for (; step < work.steps; step += S::TEAMS) {
      await_phase(ring.filled(), ring.lap);
      ring.give_back();
      skip_slots(ring, S::TEAMS);
      relay.await_turn();
      relay.end_turn();
    }
  }
};

// Shared memory has the ring's slots, its barriers, and then the sums that teams pass on.
template <class S>
INLINE void product(const ProductArguments& a) {
  extern __shared__ __align__(SLOT_ALIGNMENT) char shared[];
  char* const barriers = shared + a.slots * a.slot_bytes;
  const Cursor ring{shared_address(barriers), a.slots};
  ring.open(Copier<S>::THREADS, S::WARPS);
  // The kernel just ahead may still be writing a grouped product's tiles.
  if (a.token_tiles && !a.tiles_are_settled) await_inputs();
  const Work<S> work{a, shared_address(shared)};
  // The shuffle tells the compiler that all lanes agree.
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
  if (warp < S::MULTIPLYING_WARPS) {
    if constexpr (S::TOKENS > 128) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Multiplier<S>{work, Relay<S>(warp, barriers + RING_BARRIER_BYTES)}.run(ring);
  } else {
    // The sums of the widest tile need some of these warps' registers.
    if constexpr (S::TOKENS > 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    Copier<S>{work}.fill(ring, warp - S::MULTIPLYING_WARPS);
  }
}

// Asking that two of the smaller blocks fit leaves registers for a small kernel beside one.
#define PRODUCT(DECODER, GROUP, TOKENS, WARPS, TEAMS, DEPTH)                                         \
  KERNEL __launch_bounds__(32 * (TEAMS * WARPS + COPYING_WARPS), TEAMS * WARPS == 4 ? 2 : 1)         \
      product_##DECODER##_##GROUP##_##TOKENS##x##WARPS(const __grid_constant__ ProductArguments a) { \
    product<Shape<Decoder##DECODER<GROUP>, TOKENS, WARPS, TEAMS, DEPTH>>(a);                         \
  }

#if __CUDA_ARCH__ >= 900
#define DEFINE_PRODUCTS(LIST) LIST(PRODUCT, HOPPER)
#else
#define DEFINE_PRODUCTS(LIST) LIST(PRODUCT, SM80)
#endif
