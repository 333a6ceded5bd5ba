// The layout of a k-d tree for vector scans, and the walk through it.
//
// A node holds the bounding boxes of up to kBranches children side by side, and a leaf holds its
// rows side by side. One pass over the columns then measures all of them, and a tree of a million
// rows is four or five nodes deep.
#pragma once

#include <cstdint>

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

// The children of a node, and the rows of a block: a whole number of vectors at every level.
inline constexpr int kBranches = 16;
inline constexpr int kLeafBlocks = 4;
inline constexpr int kLeafRows = kLeafBlocks * kBranches;

struct TreeChild {
  // A node's number, or a leaf's first block.
  Index first;
  // The rows of a leaf; 0 for a node.
  Index rows;
};

struct TreeLayout {
  Index cols;
  // [node][kBranches]; the root is node 0.
  const TreeChild* children;
  // [node][column][low, high][kBranches]. An unused child lies at infinity.
  const float* boxes;
  // [block][column][kBranches]. An unused row lies at infinity.
  const float* blocks;
};

// A node whose children are still to be visited.
struct alignas(64) TreeFrame {
  std::int32_t keys[kBranches];
  Index node;
};

struct TreeQuery {
  const float* sketch;
  // Rows and boxes whose fold is above this are passed over.
  float limit;
  // Is given block * kBranches + lane for each other row, and returns the new limit.
  float (*visit)(void* context, Index slot);
  void* context;
  // As many frames as the tree has levels.
  TreeFrame* stack;
};

struct TreeWalkTable {
  // Goes depth first, nearest first. Returns the number of rows and boxes that it measured.
  using Walk = Index (*)(const TreeLayout&, const TreeQuery&);

  Walk squared_distance;
  Walk manhattan;
  Walk chebyshev;

  static const TreeWalkTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
