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
  // `width` numbers, which a split may have handed on to its left child.
  double* value = nullptr;
};

// Children come after their parent, in no other order.
class Draft {
 public:
  std::vector<DraftNode> nodes;
  std::vector<std::vector<std::int32_t>> category_sets;

  // Leaves one blank node.
  void reset(Index width, const Rules& rules);
  // Gives a node two blank children, and returns the left one.
  Index add_children(Index parent);

  // Puts a whole tree in the place of a leaf.
  void graft(Index leaf, Draft subtree);
  // Keeps the smallest subtree that minimises impurity + alpha * leaves (Breiman et al. 1984).
  void prune(double alpha);
  // Splits and leaves come out in depth-first order.
  Tree finish(const Rules& rules, const Sample& sample, std::span<const Row> rows,
              std::uint64_t seed) const;

 private:
  double* new_value();

  Index width_ = 0;
  // Whether a split's value may be needed, for itself or once it is pruned to a leaf.
  bool splits_keep_values_ = false;
  // Values never move, so growing leaves no copies behind. Pages serve one tree after another.
  std::vector<Buffer<double>> pages_, grafted_pages_;
  Index pages_used_ = 0;
  std::span<double> room_;
};

}  // namespace fastml::tree
