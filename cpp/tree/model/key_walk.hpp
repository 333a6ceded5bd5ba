// Many walks down packed trees, a vector of them at a time. predictor.hpp explains nodes and keys.
#pragma once

#include <cstdint>

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::tree {

// Walks in flight: enough to hide the latency of memory, and few enough to stay in the L1 cache.
inline constexpr Index kWalks = 384;
inline constexpr Index kWalkPadding = 8;

inline constexpr std::uint32_t kZeroKey = 1u << 31, kInfinityKey = kZeroKey + 0x7f800000;
// The keys from here up number a tree's leaves, as far as they reach.
inline constexpr std::uint32_t kFirstLeafKey = kInfinityKey + 1;

struct Walks {
  Index count;
  // Per walk: its node, where its row starts among the block's cells or keys, and which of the
  // results is its own.
  std::uint32_t places[kWalks + kWalkPadding], row_starts[kWalks + kWalkPadding],
      slots[kWalks + kWalkPadding];
};

struct KeyWalk {
  // A key and a word for each node.
  const std::uint32_t* nodes;
  // Null, or per node a bit for each category that goes left. A category is its key's low bits.
  const std::uint64_t* left_categories;
  const std::uint32_t* keys;
  // They take a node's word to its key's place in a row, and to the distance of its left child.
  std::uint32_t key_mask;
  int distance_shift;
  int rounds_per_check;
  // Whether a row goes right at a node whose key equals its own.
  bool (*break_tie)(const void* context, Index place, Index row_start);
  const void* context;
};

struct KeyWalkRoutines {
  // Takes each walk to its end, and writes that leaf's number to leaves[slot].
  void (*walk)(const KeyWalk& job, Walks& walks, std::int32_t* leaves);

  static const KeyWalkRoutines baseline, avx2, avx512;
};

}  // namespace fastml::tree
