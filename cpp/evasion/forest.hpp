// A sum of trees, with each split restated as a test of the column that an attacker moves.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "base/index.hpp"
#include "base/matrix.hpp"

namespace fastml::evasion {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr Index kWordBits = 64;

// fastml._base.tree_arrays.TreeArrays and fastml.evasion._cuts.Cuts, which document the fields.
struct ForestArrays {
  std::span<const Index> tree_starts, left, right, category_starts;
  std::span<const std::int32_t> features, categories;
  std::span<const double> thresholds;
  std::span<const bool> missing_left;

  std::span<const Index> sources, n_levels;
  std::span<const double> below, above;
  MatrixView<const double> level_features;

  // The model's own test.
  bool goes_right(Index node, double feature) const;
};

struct Node {
  // A number goes left up to `below`, and right from `above`. No valid value lies between.
  double below;
  union {
    double above;
    Index right_levels;  // for a category: where the set of levels that go right starts
  };
  std::int32_t column;  // -1 at a leaf; one past the last column if no column moves the feature
  std::int32_t parent;  // -1 at a root
  std::int32_t children[2];

  bool is_leaf() const { return column < 0; }
  bool tests_levels() const { return below != below; }
};

class Forest {
 public:
  // Throws unless the arrays describe trees.
  explicit Forest(const ForestArrays& arrays);

  const Node& operator[](Index node) const { return nodes_[node]; }
  Index trees() const { return std::ssize(arrays_.tree_starts) - 1; }
  Index root(Index tree) const { return arrays_.tree_starts[tree]; }
  Index columns() const { return std::ssize(arrays_.n_levels); }
  Index levels(Index column) const { return arrays_.n_levels[column]; }
  Index words(Index column) const { return ceil_div(levels(column), kWordBits); }
  const std::uint64_t* right_levels(const Node& node) const { return &sets_[node.right_levels]; }

  // The side that a split sends `value` to. NaN marks a cell for which the row's features decide.
  bool goes_right(Index at, double value, const double* features) const {
    if (value != value) return arrays_.goes_right(at, features[arrays_.features[at]]);
    const Node& node = nodes_[at];
    if (!node.tests_levels()) return value > node.below;
    const auto level = static_cast<std::uint32_t>(value);
    return right_levels(node)[level / kWordBits] >> (level % kWordBits) & 1;
  }

 private:
  void add_split(Index at, Index tree_end);

  ForestArrays arrays_;
  std::vector<Node> nodes_;
  std::vector<std::uint64_t> sets_;
};

}  // namespace fastml::evasion
