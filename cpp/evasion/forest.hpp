// A sum of trees, with each split restated as a test of the column that an attacker moves.
//
// A *column* belongs to the user's table, and a *feature* to the matrix that the trees read; each
// feature follows at most one column. A column of categories has *levels*. Nodes are numbered
// through all trees, first the splits and then the leaves, so a parent comes before its children.
// Splits that test a column alike share a *cut*. Cuts are numbered by column, then by threshold.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "base/index.hpp"
#include "base/matrix.hpp"
#include "tree/model/tree.hpp"

namespace fastml::evasion {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr Index kWordBits = 64;

// fastml.evasion._cuts.Cuts, which documents the fields, and the columns' levels.
struct Cuts {
  std::span<const Index> sources, n_levels;
  // For each level of each column in turn, whether a cell may change to it. Empty if all may.
  std::span<const bool> allowed;
  std::span<const double> below, above;
  MatrixView<const double> level_features;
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

  bool tests_levels() const { return below != below; }
};

class Forest {
 public:
  // The trees must have passed check_tree, and `cuts` must cover their features and splits.
  Forest(std::span<const tree::TreeView> trees, const Cuts& cuts);

  const Node& operator[](Index node) const { return nodes_[node]; }
  Index trees() const { return std::ssize(trees_); }
  Index first_leaf() const { return first_leaf_; }
  Index first_leaf(Index tree) const { return first_leaf() + split_starts_[tree] + tree; }
  bool is_leaf(Index node) const { return node >= first_leaf_; }
  Index root(Index tree) const { return roots_[tree]; }
  Index columns() const { return std::ssize(cuts_.n_levels); }
  Index levels(Index column) const { return cuts_.n_levels[column]; }
  Index words(Index column) const { return ceil_div(levels(column), kWordBits); }
  bool is_allowed(Index column, Index level) const {
    return cuts_.allowed.empty() || cuts_.allowed[level_starts_[column] + level];
  }
  const std::uint64_t* right_levels(const Node& node) const { return &sets_[node.right_levels]; }

  Index cuts() const { return std::ssize(split_of_cut_); }
  Index cut_of(Index split) const { return cut_of_split_[split]; }
  Index split_of(Index cut) const { return split_of_cut_[cut]; }

  // The side that a split sends `value` to. NaN marks a cell for which the row's features decide.
  bool goes_right(Index at, double value, const double* features) const {
    if (value != value) return features_go_right(at, features);
    const Node& node = nodes_[at];
    if (!node.tests_levels()) return value > node.below;
    const auto level = static_cast<std::uint32_t>(value);
    return right_levels(node)[level / kWordBits] >> (level % kWordBits) & 1;
  }

 private:
  // A split, and the first 64 bits of what orders it within its column.
  struct Keyed {
    std::uint64_t key;
    std::int32_t split;
  };

  // The model's own test of a row of features.
  bool features_go_right(Index at, const double* features) const;
  void restate_tree(Index tree, Index next_set);
  std::vector<std::int32_t> number_cuts_of(std::span<Keyed> splits);
  void number_cuts(int threads);

  std::span<const tree::TreeView> trees_;
  Cuts cuts_;
  // Per tree. The last has one more entry, the number of all splits.
  std::vector<Index> roots_, split_starts_{0};
  Index first_leaf_;
  std::vector<std::int32_t> tree_of_split_, cut_of_split_, split_of_cut_;
  // Per column: its place in cuts_.allowed.
  std::vector<Index> level_starts_{0};
  Buffer<Node> nodes_;
  std::vector<std::uint64_t> sets_;
};

}  // namespace fastml::evasion
