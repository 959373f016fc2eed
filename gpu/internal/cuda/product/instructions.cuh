// The matrix instructions of a product. They add inputs to a warp's sums
// 16 at a time (32 in fp8) and in order. That order is what fixes the bits: mma.sync and
// wgmma give the same sums from it, at any number of tokens.
//
// The weights are the A operand, in registers, so that a decoder can make them and
// eight tokens fill an instruction. x is the B operand, in a panel.
#pragma once

#include "work.cuh"

// A warp's 16 rows by the inputs of one of x's panels, as four A fragments.
using Fragments = uint32_t[4][4];

// Makes the compiler finish these fragments here, and not just before their use.
INLINE void hold(Fragments& weights) {
#pragma unroll
  for (int i = 0; i < 16; i++) asm volatile("" : "+r"(weights[i / 4][i % 4])::"memory");
}

#if __CUDA_ARCH__ >= 900

#define NAMES_4 "%0,%1,%2,%3"
#define NAMES_8 NAMES_4 ",%4,%5,%6,%7"
#define NAMES_16 NAMES_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES_24 NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define NAMES_32 NAMES_24 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES_40 NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define NAMES_64 NAMES_40 \
  ",%40,%41,%42,%43,%44,%45,%46,%47" \
  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define NAMES_128 NAMES_64 \
  ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95" \
  ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
  ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define SUMS_4(n) "+f"(sums[n][0]), "+f"(sums[n][1]), "+f"(sums[n][2]), "+f"(sums[n][3])
#define SUMS_8(n) SUMS_4(n), SUMS_4(n + 1)
#define SUMS_16(n) SUMS_8(n), SUMS_8(n + 2)
#define SUMS_24(n) SUMS_16(n), SUMS_8(n + 4)
#define SUMS_32(n) SUMS_16(n), SUMS_16(n + 4)
#define SUMS_40(n) SUMS_32(n), SUMS_8(n + 8)
#define SUMS_64(n) SUMS_32(n), SUMS_32(n + 8)
#define SUMS_128(n) SUMS_64(n), SUMS_64(n + 16)

// A thread has COUNT sums, and OPERANDS names what follows them.
#define WGMMA(SHAPE_AND_TYPES, COUNT, OPERANDS)                                                   \
  asm volatile("wgmma.mma_async.sync.aligned." SHAPE_AND_TYPES " {" NAMES_##COUNT "}, " OPERANDS  \
               : SUMS_##COUNT(0) : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), "l"(x))

// Defines start_fragment, which starts sums[64, TOKENS] += weights[64, K]·x[TOKENS, K]ᵀ in a
// warpgroup. K is 16 in bfloat16 and 32 in fp8, so the operands have the same bytes in both.
#define START_FRAGMENT(TOKENS, COUNT, OPERANDS)                                                         \
  template <bool FP8>                                                                                   \
  INLINE void start_fragment(float (&sums)[TOKENS / 8][4], const uint32_t (&weights)[4], uint64_t x) {  \
    if constexpr (FP8) {                                                                                \
      WGMMA("m64n" #TOKENS "k32.f32.e4m3.e4m3", COUNT, OPERANDS ", 1, 1, 1;");                          \
    } else {                                                                                            \
      WGMMA("m64n" #TOKENS "k16.f32.bf16.bf16", COUNT, OPERANDS ", 1, 1, 1, 0;");                       \
    }                                                                                                   \
  }

START_FRAGMENT(8, 4, "{%4,%5,%6,%7}, %8")
START_FRAGMENT(16, 8, "{%8,%9,%10,%11}, %12")
START_FRAGMENT(32, 16, "{%16,%17,%18,%19}, %20")
START_FRAGMENT(48, 24, "{%24,%25,%26,%27}, %28")
START_FRAGMENT(64, 32, "{%32,%33,%34,%35}, %36")
START_FRAGMENT(80, 40, "{%40,%41,%42,%43}, %44")
START_FRAGMENT(128, 64, "{%64,%65,%66,%67}, %68")
START_FRAGMENT(256, 128, "{%128,%129,%130,%131}, %132")

// Stops the compiler from moving work on these registers across the asynchronous instructions.
template <int N>
INLINE void hold(float (&sums)[N][4]) {
#pragma unroll
  for (int i = 0; i < 4 * N; i++) asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

// The warps that run one instruction together.
constexpr int INSTRUCTION_WARPS = 4;
// Weights are loaded so many of x's panels before their use. wgmma is fastest if that is a whole step.
constexpr int LOAD_AHEAD = 8;

// Starts adding some panels of x, which lie panel_bytes apart.
template <class S, int PANELS, int TOKEN_EIGHTS>
INLINE void start_panels(float (&sums)[TOKEN_EIGHTS][4], Fragments* weights, uint32_t x_panel, int panel_bytes) {
  // A descriptor counts in chunks.
  constexpr uint64_t SWIZZLE_128 = 1, NEXT_EIGHT_TOKENS = 8 * PANEL_ROW_BYTES / CHUNK;
  uint64_t x = SWIZZLE_128 << 62 | NEXT_EIGHT_TOKENS << 32 | 1 << 16 | x_panel / CHUNK;
#pragma unroll
  for (int panel = 0; panel < PANELS; panel++) hold(weights[panel]);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int panel = 0; panel < PANELS; panel++) {
#pragma unroll
    for (int k = 0; k < 4; k++) start_fragment<S::FP8_X>(sums, weights[panel][k], x + 2 * k);
    x += unsigned(panel_bytes) / CHUNK;
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Returns when the panels of the call before the last are added.
INLINE void await_earlier_panels() { asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory"); }

// Returns when all panels are added. Only then may the copy engine refill the slot: a
// barrier alone does not order its writes after loads that are still under way.
template <int TOKEN_EIGHTS>
INLINE void await_sums(float (&sums)[TOKEN_EIGHTS][4]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  hold(sums);
}

#else

constexpr int INSTRUCTION_WARPS = 1;
constexpr int LOAD_AHEAD = 3;

template <class S, int PANELS, int TOKEN_EIGHTS>
INLINE void start_panels(float (&sums)[TOKEN_EIGHTS][4], Fragments* weights, uint32_t x_panel, int panel_bytes) {
  const int lane = threadIdx.x % 32;
  // This stops the assembler from putting each load of the weights off until its use.
  __syncwarp();
#pragma unroll
  for (int i = 0; i < 2 * PANELS; i++) {
    const int panel = i / 2, k = i % 2 * 2;
    const uint32_t rows = x_panel + panel * panel_bytes + place_in_panel(lane % 8, (2 * k + lane / 8) * CHUNK);
#pragma unroll
    for (int n = 0; n < TOKEN_EIGHTS; n++) {
      uint32_t x[4];
      load_matrices(x, rows + 8 * n * PANEL_ROW_BYTES);
      multiply_add(sums[n], weights[panel][k], x[0], x[1]);
      multiply_add(sums[n], weights[panel][k + 1], x[2], x[3]);
    }
  }
}

INLINE void await_earlier_panels() {}

template <int TOKEN_EIGHTS>
INLINE void await_sums(float (&sums)[TOKEN_EIGHTS][4]) {}

#endif
