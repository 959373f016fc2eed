// How the kernels of warp.cuh get a step's keys and values into shared memory.
//
// There are two rings with the same methods. Their turns are K0, V0, K1, V1 and so on,
// and they take whatever shared memory the launch gave.
#pragma once

#include "work.cuh"

INLINE int dynamic_shared_bytes() {
  int bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
}

// What a turn of a ring holds.
enum Operand { KEYS, VALUES };

// A step's keys, or its values, in shared memory.
template <int HEAD_DIM_, bool FP8_>
struct StepLayout {
  static constexpr int HEAD_DIM = HEAD_DIM_, STEP = step_keys(HEAD_DIM);
  static constexpr bool FP8 = FP8_;
  static constexpr int ELEMENT_BYTES = FP8 ? 1 : 2;
  static constexpr int PADDED_DIM = ceil_div(HEAD_DIM, 16) * 16;
  static constexpr int ROW_BYTES = PADDED_DIM * ELEMENT_BYTES;
  // An odd number of chunks between rows keeps ldmatrix free of bank conflicts.
  static constexpr int PITCH = ROW_BYTES + ROW_PADDING_BYTES;
  static constexpr int BYTES = STEP * PITCH;
};

// Keys before the sequence's first row are from earlier steps of the model, so their
// copies may start while the kernels ahead of this one still run. Others must wait.
struct OldKeys {
  int end;

#if __CUDA_ARCH__ >= 900
  INLINE OldKeys(const Arguments& a, const Tile& t) : end(a.sequences ? a.positions[t.first_row] : 0) {}
#else
  // Here a kernel starts only when those ahead of it have ended.
  INLINE OldKeys(const Arguments&, const Tile&) : end(INT32_MAX) {}
#endif

  INLINE void await_keys_below(int key) const {
    if (key > end) await_inputs();
  }
};

// THREADS neighbouring threads that copy steps. READ_ONCE says that no other block will want the same keys.
template <class Layout_, int THREADS_, bool READ_ONCE>
struct StepCopier {
  using Layout = Layout_;
  static constexpr int THREADS = THREADS_;
  // Neighbouring lanes copy one key; a thread has a part in KEYS_EACH keys.
  static constexpr int LANES = 8, KEYS_AT_ONCE = THREADS / LANES, KEYS_EACH = Layout::STEP / KEYS_AT_ONCE;

  static INLINE int row(int i) { return threadIdx.x % THREADS / LANES + i * KEYS_AT_ONCE; }

  // Calls visit(byte) for each of this thread's chunks in a row.
  template <class Visit>
  static INLINE void each_chunk(Visit visit) {
#pragma unroll
    for (int panel = 0; panel < Layout::ROW_BYTES; panel += LANES * CHUNK) {
      const int byte = panel + threadIdx.x % LANES * CHUNK;
      if (panel + LANES * CHUNK <= Layout::ROW_BYTES || byte < Layout::ROW_BYTES) visit(byte);
    }
  }

  // Starts copying the keys or values, as base says, of those keys in a step that are chosen(key).
  template <class Chosen>
  static INLINE void copy(uint32_t slot, const char* base, int first_key, const Finder& finder, Chosen chosen) {
#pragma unroll
    for (int i = 0; i < KEYS_EACH; i++) {
      const int key = first_key + row(i);
      const char* from = base + finder.offset(blockIdx.x, key);
      if (!chosen(key)) continue;
      each_chunk([&](int byte) {
        const bool is_padding = Layout::HEAD_DIM != Layout::PADDED_DIM && byte >= Layout::HEAD_DIM * Layout::ELEMENT_BYTES;
        const bool wanted = finder.sees(key) && !is_padding;
        const uint32_t to = slot + row(i) * Layout::PITCH + byte;
        READ_ONCE ? stream_chunk(to, from + byte, wanted) : copy_chunk(to, from + byte, wanted);
      });
    }
  }
};

// The copies of a walk's turns, in their order.
template <class Copier>
struct Turns {
  using Layout = typename Copier::Layout;

  const Arguments& a;
  const Walk<Layout::STEP>& walk;
  Finder finder;
  int started = 0;  // Turns.

  INLINE Turns(const Arguments& a, const Tile& tile, const Walk<Layout::STEP>& walk) : a(a), walk(walk), finder(a, tile, walk.seen) {}

  INLINE bool are_left() const { return started < 2 * walk.steps; }

  // Returns once the keys of the next turn have been written.
  INLINE void await_next(const OldKeys& old) const { old.await_keys_below(walk.key(started / 2 + 1)); }

  // Starts the next turn, as one group of copies.
  INLINE void start_next(uint32_t slot) {
    const int first_key = walk.key(started / 2);
    finder.move_to(first_key);
    Copier::copy(slot, started % 2 ? a.values : a.keys, first_key, finder, [](int) { return true; });
    commit_copies();
    started++;
  }

  // Starts a turn in each of so many slots.
  INLINE void start_first(uint32_t base, int slots, const OldKeys& old) {
#pragma unroll 1
    while (started < slots && are_left()) {
      await_next(old);
      start_next(base + started * Layout::BYTES);
    }
  }

  // Returns how many slots fit in the block's shared memory beside so many bytes.
  static INLINE int count_slots(int other_bytes) { return min(MAX_STAGES, (dynamic_shared_bytes() - other_bytes) / Layout::BYTES); }
};

// Hands steps over as they were copied. The ring starts START bytes into shared memory.
template <class Copier, int START>
struct PlainRing {
  // What take returns the address of.
  using Taken = typename Copier::Layout;

  Turns<Copier> turns;
  const uint32_t base;  // Of the slots.
  const int slots = turns.count_slots(START);
  int taken = 0;  // Turns.
  int slot = -1;  // The one taken last.

  // The whole block calls this once.
  INLINE void start(const OldKeys& old) { turns.start_first(base, slots, old); }

  // Waits for the next turn, and for all warps to be done with the one before. Returns its address.
  template <Operand OPERAND>
  INLINE uint32_t take() {
    await_copies(turns.started - taken - 1);
    __syncthreads();
    if (taken > 0 && turns.are_left()) turns.start_next(base + slot * Taken::BYTES);
    taken++;
    slot = slot + 1 == slots ? 0 : slot + 1;
    return base + slot * Taken::BYTES;
  }
};

// Widens fp8 to bfloat16 once for all warps, into one buffer for keys and one for values. A thread
// widens the chunks that it copied itself, and so needs no barrier before it reads or refills them.
template <class Copier, int START>
struct WideningRing {
  using Copied = typename Copier::Layout;
  using Taken = StepLayout<Copied::HEAD_DIM, false>;

  Turns<Copier> turns;
  const uint32_t base;  // Of the two buffers, which the slots follow.
  const int slots = turns.count_slots(START + 2 * Taken::BYTES);
  int taken = 0;  // Turns.
  int slot = 0;   // The next turn's.

  INLINE void start(const OldKeys& old) { turns.start_first(base + 2 * Taken::BYTES, slots, old); }

  // Returns the first or the second of the two chunks that 16 elements become. Values keep their order.
  // Of a key, each takes a pair from every word, as the decode kernel does in registers, so that an element
  // has the same place in the matrix instruction. An A100 adds eight products at a time, and needs that.
  template <Operand OPERAND>
  static INLINE uint4 widen_half(uint4 words, int half) {
    if (OPERAND == VALUES) return widen_fp8(half ? words.z : words.x, half ? words.w : words.y);
    const uint32_t pair = half ? fp8_pair(2, 3) : fp8_pair(0, 1);
    return {widen_pair(words.x, pair), widen_pair(words.y, pair), widen_pair(words.z, pair), widen_pair(words.w, pair)};
  }

  template <Operand OPERAND>
  static INLINE void widen(uint32_t to, uint32_t from) {
    // The two halves of a key's lanes store their chunks in opposite orders, to use all banks.
    const int first = threadIdx.x / 4 % 2, second = 1 - first;
#pragma unroll
    for (int i = 0; i < Copier::KEYS_EACH; i++) {
      Copier::each_chunk([&](int byte) {
        const uint4 words = load_chunk(from + Copier::row(i) * Copied::PITCH + byte);
        const uint32_t place = to + Copier::row(i) * Taken::PITCH + 2 * byte;
        store_chunk(place + first * CHUNK, widen_half<OPERAND>(words, first));
        store_chunk(place + second * CHUNK, widen_half<OPERAND>(words, second));
      });
    }
  }

  template <Operand OPERAND>
  INLINE uint32_t take() {
    const uint32_t buffer = base + (OPERAND == VALUES ? Taken::BYTES : 0);
    const uint32_t copied = base + 2 * Taken::BYTES + slot * Copied::BYTES;
    await_copies(turns.started - taken - 1);
    widen<OPERAND>(buffer, copied);
    if (turns.are_left()) turns.start_next(copied);
    taken++;
    slot = slot + 1 == slots ? 0 : slot + 1;
    __syncthreads();
    return buffer;
  }
};
