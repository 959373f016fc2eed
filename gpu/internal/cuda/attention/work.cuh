// How attention is divided among blocks. With fixed segments, no choice made here changes a result.
//
// A pair is one query row with one query head. The pairs that read one KV head
// are numbered row by row and cut into tiles, so a block reads its keys once
// for all those heads and rows. In a full layer, a tile with many keys is split:
// each of its blocks takes whole segments, and attention_merge adds them up. Every
// block finds its own share from the lengths in device memory, so one grid fits
// any lengths.
#pragma once

#include "order.cuh"
#include "ring.cuh"

constexpr int BLOCK_TOKENS = 16;

// ops.Sequence
struct Sequence {
  int first_row, rows, keys, tables[2], unused[3];
};

struct Tile {
  int first_row, keys, table;  // The sequence's.
  int first_pair, pairs;       // No pairs means that the block is spare.
  int split, splits;           // Which of the tile's blocks this is.
  int first_slot;              // Of the partial results, where a split tile has one for each segment.
};

// Keys from first to last, both included.
struct KeyRange {
  int first, last;
};

INLINE int running_sum(int x) {
  for (int lanes = 1; lanes < 32; lanes *= 2) {
    int below = __shfl_up_sync(ALL_LANES, x, lanes);
    if (threadIdx.x % 32 >= lanes) x += below;
  }
  return x;
}

INLINE int tile_count(const Arguments& a, const Sequence& s) { return ceil_div(s.rows * a.ratio, a.tile_pairs); }

// Returns the keys that all tiles of a full layer see together.
INLINE int64_t total_keys(const Arguments& a) {
  int64_t total = 0;
  for (int i = threadIdx.x % 32; i < a.sequence_count; i += 32) {
    total += int64_t{tile_count(a, a.sequences[i])} * a.sequences[i].keys;
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) total += __shfl_xor_sync(ALL_LANES, total, lanes);
  return total;
}

// Returns whether the index-th tile is simply the index-th sequence, whole. That is usual among many sequences,
// where none earns a second block, and far quicker to tell than what find_tile does. A whole warp calls it.
INLINE bool tiles_are_sequences(const Arguments& a) {
  if (!a.one_tile_each || a.even_blocks) return false;
  int64_t total = 0;
  int longest = 0;
#pragma unroll 4
  for (int i = threadIdx.x % 32; i < a.sequence_count; i += 32) {
    const int keys = min(a.sequences[i].rows, 1) * a.sequences[i].keys;
    total += keys;
    longest = max(longest, keys);
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) total += __shfl_xor_sync(ALL_LANES, total, lanes);
  return int64_t{__reduce_max_sync(ALL_LANES, longest)} * a.split_blocks < 2 * total;
}

// Returns a sequence as one tile, or a spare tile past the last.
INLINE Tile whole_sequence(const Arguments& a, int index) {
  if (index >= a.sequence_count) return {};
  const Sequence& s = a.sequences[index];
  return {s.first_row, s.keys, s.tables[a.group], 0, s.rows * a.ratio, 0, 1, 0};
}

// Returns how many of so many blocks a tile can use.
INLINE int split_count(const Arguments& a, int keys, int blocks) {
  // So many elements of K earn a block of their own.
  constexpr int LEAST_ELEMENTS = 64 * 256;
  return max(1, min(blocks, a.fixed_segments ? ceil_div(keys, FIRST.segment) : ceil_div(keys, LEAST_ELEMENTS / a.head_dim)));
}

// Returns how many partial results a split tile has.
INLINE int partial_count(const Arguments& a, int keys, int splits) { return a.fixed_segments ? segment_count(keys) : splits; }

// A short cut for the usual decode step, where finding the work is a good part of doing it.
// Only a lone sequence has more than one block here.
template <bool MERGING>
INLINE Tile find_even_tile(const Arguments& a, int index) {
  const bool alone = a.even_blocks > 1;
  const Sequence& s = a.sequences[alone ? 0 : index];
  const int split = alone ? index : 0;
  const int wanted = split_count(a, s.keys, a.even_blocks);
  const int splits = partial_count(a, s.keys, wanted) <= a.partial_slots ? wanted : 1;
  const bool spare = MERGING ? splits == 1 : split >= splits;
  return {s.first_row, s.keys, s.tables[a.group], 0, spare ? 0 : s.rows * a.ratio, split, splits, 0};
}

// Finds the index-th split of any tile or, when MERGING, the index-th tile that
// is split. A whole warp calls it, and each lane looks at one sequence at a time.
template <bool MERGING>
INLINE Tile find_tile(const Arguments& a, int index) {
  if (!a.sequences) {
    int first_pair = index * a.tile_pairs;
    return {0, a.dense_rows, 0, first_pair, min(a.tile_pairs, a.dense_rows - first_pair), 0, 1, 0};
  }
  if (a.even_blocks) return find_even_tile<MERGING>(a, index);
  const int64_t total = a.split_blocks ? total_keys(a) : 0;
  int slots_before = 0;
  for (int base = 0; base < a.sequence_count; base += 32) {
    const int mine = base + threadIdx.x % 32;
    const int tiles_here = mine < a.sequence_count ? tile_count(a, a.sequences[mine]) : 0;
    const int keys = tiles_here > 0 ? a.sequences[mine].keys : 0;
    // A tile's share of the blocks is rounded down, so that the shares fit.
    const int wanted = total == 0 ? 1 : split_count(a, keys, static_cast<int>(int64_t{keys} * a.split_blocks / total));
    const int slots = wanted > 1 ? tiles_here * partial_count(a, keys, wanted) : 0;
    const int slots_end = running_sum(slots);
    // Once the partial results have no more room, tiles stay whole.
    const int splits_here = slots_before + slots_end <= a.partial_slots ? wanted : 1;
    const int blocks = !MERGING ? tiles_here * splits_here : splits_here > 1 ? tiles_here : 0;
    const int blocks_end = running_sum(blocks);
    if (const unsigned reached = __ballot_sync(ALL_LANES, index < blocks_end)) {
      const int lane = __ffs(reached) - 1;
      const Sequence& s = a.sequences[base + lane];
      index -= __shfl_sync(ALL_LANES, blocks_end - blocks, lane);
      slots_before += __shfl_sync(ALL_LANES, slots_end - slots, lane);
      const int tiles = __shfl_sync(ALL_LANES, tiles_here, lane);
      const int splits = __shfl_sync(ALL_LANES, splits_here, lane);
      // Later tiles see more keys, so they start first.
      const int tile = tiles - 1 - index % tiles, first_pair = tile * a.tile_pairs;
      return {s.first_row, s.keys, s.tables[a.group], first_pair, min(a.tile_pairs, s.rows * a.ratio - first_pair),
              index / tiles, splits, slots_before + tile * partial_count(a, s.keys, splits)};
    }
    index -= __shfl_sync(ALL_LANES, blocks_end, 31);
    slots_before += __shfl_sync(ALL_LANES, slots_end, 31);
  }
  return {};
}

// Pairs past the tile's end stand for its last one, so that they need no care.
INLINE int pair_index(const Tile& t, int pair) { return t.first_pair + min(pair, t.pairs - 1); }

INLINE int row_of(const Arguments& a, int index) { return __umulhi(2 * index, a.ratio_inverse); }

// Returns where a pair's head starts in q or out, in elements.
INLINE int64_t pair_offset(const Arguments& a, const Tile& t, int kv_head, int pair, int stride) {
  const int index = pair_index(t, pair), row = row_of(a, index);
  return int64_t{t.first_row + row} * stride + ((kv_head - row) * a.ratio + index) * a.head_dim;
}

INLINE KeyRange visible_keys(const Arguments& a, const Tile& t, int pair) {
  if (!a.sequences) return {0, t.keys - 1};
  const int row = t.first_row + row_of(a, pair_index(t, pair));
  const int position = a.positions[row], last = min(a.last_keys[row], t.keys - 1);
  return {a.window ? max(0, position - a.window + 1) : 0, position < 0 ? -1 : last};
}

// The keys that one block walks through, STEP at a time.
template <int STEP>
struct Walk {
  // The keys that some pair sees. Other slots may hold anything, and their table entries may not exist.
  KeyRange seen;
  int first, steps;

  INLINE Walk(const Arguments& a, const Tile& t) : seen{visible_keys(a, t, 0).first, visible_keys(a, t, t.pairs - 1).last} {
    if (t.splits > 1) {
      seen.first = share_start(a, t, t.split);
      seen.last = min(seen.last, share_start(a, t, t.split + 1) - 1);
    }
    first = seen.first & -STEP;
    steps = seen.last < seen.first ? 0 : ceil_div(seen.last + 1 - first, STEP);
  }

  // The blocks of a split tile get equal shares of its steps, or the segments that start in those.
  static INLINE int share_start(const Arguments& a, const Tile& t, uint32_t split) {
    const int key = ceil_div(t.keys, STEP) * split / t.splits * STEP;
    return a.fixed_segments ? segment_start_from(key) : key;
  }

  INLINE int key(int step) const { return first + step * STEP; }
};

// Finds the keys of a walk. Each lane of a warp holds one entry of the page
// table. A load returns only after all the copies ahead of it, so looking a page
// up in memory would drain the pipeline at every step.
struct Finder {
  const Arguments& a;
  const int table;
  const KeyRange seen;
  int first_block;  // Lane 0's.
  struct Entries {
    int held, ahead;  // From first_block on, and from 16 blocks later.
  } entries;

  INLINE Finder(const Arguments& a, const Tile& t, KeyRange seen) : Finder(a, t, seen, {}) { entries = {load(first_block), load(first_block + 16)}; }

  // Starts with the entries that another warp's new finder has loaded.
  INLINE Finder(const Arguments& a, const Tile& t, KeyRange seen, Entries entries)
      : a(a), table(t.table), seen(seen), first_block(seen.first / BLOCK_TOKENS), entries(entries) {}

  INLINE int load(int from) const {
    const int block = from + threadIdx.x % 32;
    return a.sequences && block * BLOCK_TOKENS <= seen.last ? a.heap[table + block * a.pages_per_block] : block;
  }

  // Brings into reach the keys within 112 of this one, which is at most 256 past the one before.
  INLINE void move_to(int key) {
    if (key / BLOCK_TOKENS < first_block + 24) return;
    first_block += 16;
    entries = {entries.ahead, load(first_block + 16)};
  }

  // The slot of a key that is not seen must become zeros, since a zero weight would not cancel NaN.
  INLINE bool sees(int key) const { return key >= seen.first && key <= seen.last; }

  // Returns how far from a.keys the block that holds a key starts, and from a.values for its value.
  // A key that is not seen stands for the nearest that is. A whole warp calls it.
  INLINE int64_t block_offset(int kv_head, int key) const { return page_of(key) * a.page_bytes + kv_head * a.head_bytes; }

  // The same for the key itself.
  INLINE int64_t offset(int kv_head, int key) const {
    return page_of(key) * a.page_bytes + (kv_head * a.head_bytes + nearest_seen(key) % BLOCK_TOKENS * a.key_bytes);
  }

  INLINE uint32_t nearest_seen(int key) const { return min(max(key, seen.first), seen.last); }
  INLINE int page_of(int key) const { return __shfl_sync(ALL_LANES, entries.held, nearest_seen(key) / BLOCK_TOKENS - first_block); }
};
