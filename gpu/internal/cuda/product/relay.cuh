// How several teams of warps share one chain of sums.
//
// A matrix with few outputs gives a block only one team's worth of rows, and one team
// cannot decode them as fast as they arrive. Splitting the inputs would change the order
// of the sums. So the teams take the steps in turn: each decodes its step at its own
// pace, waits for the sums, adds the step and leaves the sums for the next team.
//
// With three teams and steps of 256 inputs, team 1 adds inputs 256 to 511 while team 2
// holds 512 to 767 ready, and team 0 decodes 768 to 1,023.
//
// A ring needs at least as many slots as there are teams. Otherwise a team could be two
// laps ahead of a slot, which its barrier cannot tell from none. A team gives its slot
// back before its turn ends, so that slots are emptied in their order too.
#pragma once

#include "work.cuh"

template <class S>
struct Relay {
  static constexpr int TOKEN_EIGHTS = S::TOKENS / 8;

  // The warp's team, and its place in that team.
  const int team, warp;
  // Where this thread and its like in the other teams leave the first of their sums.
  float4* const passed;

  INLINE Relay(int warp_in_block, char* memory)
      : team(S::TEAMS == 1 ? 0 : warp_in_block / S::WARPS), warp(warp_in_block - team * S::WARPS),
        passed(reinterpret_cast<float4*>(memory) + 32 * warp + threadIdx.x % 32) {}

  // Team t waits at barrier t + 1, where the team before it arrives.
  INLINE void await_turn() const {
    if (S::TEAMS == 1) return;
    // This stops the assembler from putting some of the decoding off until the turn has begun.
    __syncwarp();
    sync_warps(team + 1, 2 * S::WARPS);
  }

  INLINE void end_turn() const {
    const int next = team + 1 == S::TEAMS ? 0 : team + 1;
    if (S::TEAMS > 1) asm volatile("bar.arrive %0, %1;" ::"r"(next + 1), "n"(2 * 32 * S::WARPS) : "memory");
  }

  INLINE void take(float (&sums)[TOKEN_EIGHTS][4]) const {
#pragma unroll
    for (int n = 0; n < TOKEN_EIGHTS; n++) {
      const float4 four = passed[n * 32 * S::WARPS];
      sums[n][0] = four.x;
      sums[n][1] = four.y;
      sums[n][2] = four.z;
      sums[n][3] = four.w;
    }
  }

  // After a tile's last step it leaves zeros, from which the next tile starts.
  INLINE void leave(const float (&sums)[TOKEN_EIGHTS][4], bool is_last) const {
#pragma unroll
    for (int n = 0; n < TOKEN_EIGHTS; n++) passed[n * 32 * S::WARPS] = is_last ? float4{} : float4{sums[n][0], sums[n][1], sums[n][2], sums[n][3]};
  }

  // The last team gives the first one its turn.
  INLINE void begin() const {
    if (S::TEAMS == 1 || team != S::TEAMS - 1) return;
    leave({}, true);
    end_turn();
  }

  // The team whose turn would be next takes it, so that no barrier is left half reached.
  INLINE void end(bool is_next) const {
    if (is_next) await_turn();
  }
};
