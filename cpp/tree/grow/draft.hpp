// A tree while it grows, and the steps from there to its stored form.
#pragma once

#include <vector>

#include "tree/data/problem.hpp"
#include "tree/model/tree.hpp"

namespace fastml::tree {

// Half way between two values, or the lower one if nothing lies between them.
inline double threshold_between(double low, double high) {
  const double middle = low / 2 + high / 2;
  return low <= middle && middle < high ? middle : low;
}

// Values are read from the matrix only once the tree is grown, when the cache misses can overlap.
// Until then a threshold that needs them is two different rows, whose values it lies between.
struct Threshold {
  double value = 0;
  Row below = 0, above = 0;
};

struct DraftNode {
  // The right child follows the left. 0 for a leaf.
  std::uint32_t left = 0;
  std::int32_t column = 0;
  std::uint32_t rows : 31 = 0;
  bool missing_left : 1 = false;
  // Into Draft::category_sets; -1 for a numeric split.
  std::int32_t category_set = -1;
  Threshold threshold;
  double weight = 0, impurity = 0;
};

// Children come after their parent, in no other order.
struct Draft {
  Index width = 0;
  std::vector<DraftNode> nodes;
  std::vector<double> values;
  std::vector<std::vector<std::int32_t>> category_sets;

  // Leaves one blank node.
  void reset(Index value_width);
  // Returns the index of the first.
  Index add_nodes(Index count);
  double* value(Index node) { return values.data() + node * width; }
  const double* value(Index node) const { return values.data() + node * width; }

  // Puts a whole tree in the place of a leaf.
  void graft(Index leaf, const Draft& subtree);
  // Keeps the smallest subtree that minimises impurity + alpha * leaves (Breiman et al. 1984).
  void prune(double alpha);
  // Splits and leaves come out in depth-first order.
  Tree finish(const Rules& rules, const Sample& sample, std::span<const Row> rows,
              std::uint64_t seed) const;
};

}  // namespace fastml::tree
