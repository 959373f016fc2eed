// What happens to each head between its projection and attention: the norm, the
// rotation and, for keys and values, the write to their page.
//
// A warp has a run of heads of one kind in one row. They share their gains and
// angles, which it works out while the projection is still running.
#include "rows.cuh"

constexpr int BLOCK_TOKENS = 16, SEQUENCE_WORDS = 8;

// Heads is ops.Heads. kv_heads is zero if K and V are left out.
struct Heads {
  Rows q, k, v;
  const float *q_gain, *k_gain, *frequencies;
  int q_heads, kv_heads, head_dim, rotated, norm_v;
  int run; // heads for each warp; it divides both counts
  float eps;
};

// Run is the heads that this warp works on, counted through Q, K and V.
struct Run {
  bf16 *values;
  const float *gain;
  bool normed, turned;
  int kv_index; // negative for queries; then keys; then values

  __device__ Run(const Heads &h) {
    const int index = (blockIdx.y * (blockDim.x / 32) + threadIdx.x / 32) * h.run;
    kv_index = index - h.q_heads;
    turned = kv_index < h.kv_heads;
    gain = kv_index < 0 ? h.q_gain : turned ? h.k_gain : nullptr;
    normed = turned ? gain != nullptr : h.norm_v;
    values = kv_index < 0 ? h.q[blockIdx.x] + index * h.head_dim
             : turned     ? h.k[blockIdx.x] + kv_index * h.head_dim
                          : h.v[blockIdx.x] + (kv_index - h.kv_heads) * h.head_dim;
  }
};

// The hardware's sine is accurate only near zero, so whole turns go first, with 2π in two parts.
__device__ __forceinline__ void sine_and_cosine(float angle, float &sine, float &cosine) {
  const float turns = rintf(angle * 0.15915494309f);
  __sincosf(fmaf(turns, 1.7484555e-7f, fmaf(turns, -6.2831854820251465f, angle)), &sine, &cosine);
}

// Turn takes a pair of elements through their gains and their rotation.
struct Turn {
  // No default values: nvcc 12.9 gives them only to the first row of a two-dimensional array.
  float u_gain, w_gain, sine, cosine;

  __device__ void apply(float &u, float &w, float scale) const {
    const float a = u * scale * u_gain, b = w * scale * w_gain;
    u = a * cosine - b * sine, w = b * cosine + a * sine;
  }
};

__device__ __forceinline__ float2 load2(const bf16 *from) { return __bfloat1622float2(*reinterpret_cast<const __nv_bfloat162 *>(from)); }

__device__ __forceinline__ void store2(void *to, int at, float2 x, bool is_fp8) {
  if (is_fp8) static_cast<__nv_fp8x2_storage_t *>(to)[at / 2] = __nv_cvt_float2_to_fp8x2(x, __NV_SATFINITE, __NV_E4M3);
  else static_cast<__nv_bfloat162 *>(to)[at / 2] = __float22bfloat162_rn(x);
}

// Place is where a run's heads go.
struct Place {
  void *base;
  int head_stride;
  bool is_fp8;
  float factor; // multiplies each element before it is stored
};

// transform normalises and rotates a run. Elements pair up span apart: the first
// span pairs turn by first, and any others by second. A lane takes two pairs in
// each of STEPS, and past a head's end repeats the first two without effect.
template <int STEPS> __device__ void transform(const Heads &h, const Run &run, Place out, int span, int first, int second) {
  Turn turns[STEPS][2];
  int at[STEPS];
  bool inside[STEPS];
#pragma unroll
  for (int s = 0; s < STEPS; s++) {
    int pair = 64 * s + 2 * (threadIdx.x % 32);
    inside[s] = 2 * pair < h.head_dim;
    pair = inside[s] ? pair : 0;
    at[s] = pair < span ? pair : pair + span;
#pragma unroll
    for (int j = 0; j < 2; j++) {
      Turn &turn = turns[s][j];
      const int i = (pair < span ? pair : pair - span) + j;
      turn.u_gain = run.gain ? run.gain[at[s] + j] : 1, turn.w_gain = run.gain ? run.gain[at[s] + j + span] : 1;
      const float frequency = run.turned && i < h.rotated ? h.frequencies[i] : 0;
      sine_and_cosine(__fmul_rn(pair < span ? first : second, frequency), turn.sine, turn.cosine);
    }
  }
  await_inputs();
  // One copy of the loop's body rounds alike for any length of the run.
#pragma unroll 1
  for (int head = 0; head < h.run; head++) {
    const bf16 *values = run.values + head * h.head_dim;
    float2 u[STEPS], w[STEPS];
    float squares = 0;
#pragma unroll
    for (int s = 0; s < STEPS; s++) u[s] = load2(values + at[s]), w[s] = load2(values + at[s] + span);
#pragma unroll
    for (int s = 0; s < STEPS; s++) squares += inside[s] ? u[s].x * u[s].x + u[s].y * u[s].y + w[s].x * w[s].x + w[s].y * w[s].y : 0;
    squares = warp_sum(squares);
    const float scale = out.factor * (run.normed ? rsqrtf(__fdividef(squares, h.head_dim) + h.eps) : 1.0f);
#pragma unroll
    for (int s = 0; s < STEPS; s++) {
      turns[s][0].apply(u[s].x, w[s].x, scale), turns[s][1].apply(u[s].y, w[s].y, scale);
      if (!inside[s]) continue;
      store2(out.base, head * out.head_stride + at[s], u[s], out.is_fp8);
      store2(out.base, head * out.head_stride + at[s] + span, w[s], out.is_fp8);
    }
  }
}

struct WriteKVArgs {
  Heads heads;
  const int *positions, *owners;
  const int *tables; // the first sequence's entry for this layer's group
  const int *heap;
  char *slabs; // the layer's slab in page 0
  int64_t page_bytes;
  int pages_per_block, page, is_fp8;
  float key_factor, value_factor; // one over the scales of ops.KV
};

// The batch is read before await_inputs. That is safe because the projection lies
// between this and whatever wrote the batch, and lets nothing start until that has ended.
template <int STEPS> __device__ void write_kv(const WriteKVArgs &a) {
  release_next();
  const Heads &h = a.heads;
  const Run run(h);
  const int position = a.positions[blockIdx.x];
  if (position < 0 || run.kv_index >= 2 * h.kv_heads) return await_inputs();
  Place out{run.values, h.head_dim, false, 1};
  if (run.kv_index >= 0) {
    const int table = a.tables[a.owners[blockIdx.x] * SEQUENCE_WORDS];
    char *slab = a.slabs + a.heap[table + position / BLOCK_TOKENS * a.pages_per_block + a.page] * a.page_bytes;
    const int slot = (run.kv_index * BLOCK_TOKENS + position % BLOCK_TOKENS) * h.head_dim;
    out = {slab + slot * (a.is_fp8 ? sizeof(fp8) : sizeof(bf16)), BLOCK_TOKENS * h.head_dim, a.is_fp8 != 0,
           run.kv_index < h.kv_heads ? a.key_factor : a.value_factor};
  }
  transform<STEPS>(h, run, out, h.head_dim / 2, position, 0);
}

KERNEL write_kv_256(const WriteKVArgs a) { write_kv<2>(a); }
KERNEL write_kv_512(const WriteKVArgs a) { write_kv<4>(a); }

struct RotatePatchesArgs {
  Heads heads;
  int width;
};

KERNEL rotate_patches_128(const RotatePatchesArgs a) {
  release_next();
  const Heads &h = a.heads;
  const Run run(h);
  if (run.kv_index >= 2 * h.kv_heads) return await_inputs();
  transform<1>(h, run, {run.values, h.head_dim, false, 1}, h.head_dim / 4, blockIdx.x % a.width, blockIdx.x / a.width);
}
