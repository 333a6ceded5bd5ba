// A set of valid versions of a row: an interval for each number, and a set for each category.
#pragma once

#include <cstdint>
#include <vector>

#include "evasion/row.hpp"

namespace fastml::evasion {

// It starts as all valid versions, is narrowed to one side of a split at a time, and can go back.
class Box {
 public:
  explicit Box(const Row& row);

  // Its point of least cost, and that cost.
  const Point& nearest() const { return nearest_; }
  double cost() const { return cost_; }

  bool has_level(Index column, Index level) const {
    return sets_[set_starts_[column] + level / kWordBits] >> (level % kWordBits) & 1;
  }

  // The side must not be empty.
  void narrow(Index node, bool right);
  void narrow_to_leaf(Index leaf);
  // It must not be the level of `nearest`.
  void remove_level(Index column, Index level);
  Index mark() const { return std::ssize(trail_); }
  void restore(Index mark);

  // The cost of the side of a split that `nearest` is not on; infinite if that side is empty.
  double cost_across(Index node, bool right) const;

  // Calls visit(leaf, cost) for each leaf of a tree that has a point in the box within `limit`.
  // Returns a cost that no other leaf is below.
  template <class Visit>
  double walk(Index tree, double limit, const Visit& visit) {
    const Index start = mark();
    double beyond = kInfinity;
    for (Index node = row_.forest.root(tree);;) {
      while (!row_.forest.is_leaf(node)) {
        const bool right = row_.goes_right(node, nearest_);
        const double across = cost_across(node, !right);
        if (across <= limit && across < kInfinity) {
          forks_.push_back({node, !right, mark()});
          narrow(node, right);
        } else {
          beyond = std::min(beyond, across);
        }
        node = row_.forest[node].children[right];
      }
      visit(node, cost_);
      if (forks_.empty()) break;
      const Fork fork = forks_.back();
      forks_.pop_back();
      restore(fork.mark);
      narrow(fork.node, fork.right);
      node = row_.forest[fork.node].children[fork.right];
    }
    restore(start);
    return beyond;
  }

 private:
  struct Saved {
    Index column;
    double lower, upper, nearest, cost;
  };
  struct Fork {
    Index node;
    bool right;
    Index mark;
  };

  // The lowest level of the box on one side of a split, or -1.
  Index first_level(const Node& split, bool right) const;

  const Row& row_;
  std::vector<double> lower_, upper_;
  Point nearest_;
  double cost_ = 0;
  std::vector<Index> set_starts_;
  std::vector<std::uint64_t> sets_, saved_sets_;
  std::vector<Saved> trail_;
  std::vector<Fork> forks_;
};

}  // namespace fastml::evasion
