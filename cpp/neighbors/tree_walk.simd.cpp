#include "neighbors/tree_walk.hpp"

#include "simd/folds.hpp"

namespace fastml::simd {
namespace {

using Floats = Vec<float>;
using Keys = Vec<std::int32_t>;
constexpr int kWidth = kLanes<float>;
constexpr int kVectors = kBranches / kWidth;

// Floats that are not negative sort like their bits. A key is such a float with a position in its
// last bits, so one minimum yields both.
constexpr std::int32_t kPositionBits = kLeafRows - 1;
constexpr std::int32_t kTaken = INT32_MAX;

FASTML_INLINE Keys make_keys(Floats values, int first_position) {
  Keys positions;
  for (int lane = 0; lane < kWidth; ++lane) positions[lane] = lane;
  return ((Keys)values & ~kPositionBits) | (positions + first_position);
}

// The largest key within the limit. It stays finite, to keep out what is unused.
FASTML_INLINE std::int32_t limit_key(float limit) {
  return __builtin_bit_cast(std::int32_t, min(limit, __FLT_MAX__)) | kPositionBits;
}

template <int vectors>
FASTML_INLINE std::int32_t take_least(Keys* keys) {
  Keys lowest = keys[0];
  for (int v = 1; v < vectors; ++v) lowest = min(lowest, keys[v]);
  const std::int32_t least = reduce_min(lowest);
  for (int v = 0; v < vectors; ++v) keys[v] = keys[v] == least ? broadcast(kTaken) : keys[v];
  return least;
}

template <class Fold>
FASTML_INLINE void open_node(const TreeLayout& tree, const float* query, Index node,
                             TreeFrame& frame) {
  const float* box = tree.boxes + node * tree.cols * 2 * kBranches;
  Floats folds[kVectors] = {};
  for (Index j = 0; j < tree.cols; ++j, box += 2 * kBranches) {
    const Floats value = broadcast(query[j]);
    for (int v = 0; v < kVectors; ++v) {
      const Floats nearest =
          min(max(value, load(box + v * kWidth)), load(box + kBranches + v * kWidth));
      folds[v] = Fold::step(folds[v], value, nearest);
    }
  }
  for (int v = 0; v < kVectors; ++v)
    store(frame.keys + v * kWidth, make_keys(folds[v], v * kWidth));
  frame.node = node;
}

// Returns the new limit.
template <class Fold, int blocks>
FASTML_INLINE std::int32_t scan_leaf(const TreeLayout& tree, const TreeQuery& query, TreeChild leaf,
                                     std::int32_t limit) {
  if constexpr (blocks > 1) {
    if (leaf.rows <= (blocks - 1) * kBranches) {
      return scan_leaf<Fold, blocks - 1>(tree, query, leaf, limit);
    }
  }
  constexpr int kCount = blocks * kVectors;
  const Index block_size = tree.cols * kBranches;
  const float* column = tree.blocks + leaf.first * block_size;
  Floats folds[kCount] = {};
  for (Index j = 0; j < tree.cols; ++j, column += kBranches) {
    const Floats value = broadcast(query.sketch[j]);
#pragma GCC unroll 16
    for (int v = 0; v < kCount; ++v) {
      const float* rows = column + v / kVectors * block_size + v % kVectors * kWidth;
      folds[v] = Fold::step(folds[v], value, load(rows));
    }
  }
  Keys keys[kCount];
#pragma GCC unroll 16
  for (int v = 0; v < kCount; ++v) keys[v] = make_keys(folds[v], v * kWidth);
  for (std::int32_t key; (key = take_least<kCount>(keys)) <= limit;) {
    limit = limit_key(query.visit(query.context, leaf.first * kBranches + (key & kPositionBits)));
  }
  return limit;
}

template <class Fold>
Index walk(const TreeLayout& tree, const TreeQuery& query) {
  std::int32_t limit = limit_key(query.limit);
  Index measured = kBranches;
  open_node<Fold>(tree, query.sketch, 0, query.stack[0]);
  for (Index level = 0; level >= 0;) {
    TreeFrame& frame = query.stack[level];
    Keys keys[kVectors];
    for (int v = 0; v < kVectors; ++v) keys[v] = load(frame.keys + v * kWidth);
    const std::int32_t key = take_least<kVectors>(keys);
    if (key > limit) {
      --level;
      continue;
    }
    for (int v = 0; v < kVectors; ++v) store(frame.keys + v * kWidth, keys[v]);
    const TreeChild child = tree.children[frame.node * kBranches + (key & kPositionBits)];
    if (child.rows == 0) {
      open_node<Fold>(tree, query.sketch, child.first, query.stack[++level]);
      measured += kBranches;
    } else {
      limit = scan_leaf<Fold, kLeafBlocks>(tree, query, child, limit);
      measured += child.rows;
    }
  }
  return measured;
}

}  // namespace

constinit const TreeWalkTable TreeWalkTable::FASTML_SIMD_LEVEL{walk<SquaredDistance>,
                                                               walk<Manhattan>, walk<Chebyshev>};

}  // namespace fastml::simd
