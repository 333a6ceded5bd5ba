// What is left of the trees within a box and a limit on the cost.
//
// A split is *open* if both of its sides are within reach and it matters which is taken. Only
// open splits are kept. Their cuts divide each column into *states*: intervals, or levels.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "evasion/box.hpp"
#include "evasion/goal.hpp"

namespace fastml::evasion {

// Some margins that must all be high enough. A leaf's *height* is its weighted mean of them, which
// is then high enough too.
struct Contest {
  Index first_margin;
  std::vector<double> weights;
};

class Subforest {
 public:
  struct Split {
    std::int32_t node;  // in the forest
    std::int32_t cut;   // in `cuts`
    // Places in `splits` or, from its size on, in `leaves`. Children come before their parent.
    std::int32_t children[2];
  };
  // A column with open cuts. A number has one more state than cuts, and the same order.
  struct Axis {
    Index column, first_cut, end_cut, first_state, end_state;
  };

  Subforest(const Row& row, const Goal& goal);

  // Follows the trees within the box, which must be within the limit. Returns the work done.
  Index prune(Box& box, double limit, const Contest& contest);
  // Fills in the cuts, axes and states for the last pruning.
  void find_states(const Box& box, double limit);

  double total_spread() const {
    double total = 0;
    for (const Index root : roots) total += spreads[root];
    return total;
  }

  std::vector<Split> splits;
  std::vector<std::int32_t> roots;  // of the trees with an open split
  std::vector<Index> leaves;        // nodes of the forest
  std::vector<double> heights;      // by leaf
  // By split: how far apart the heights below it are.
  std::vector<double> spreads;
  // By margin of the contest: the sum over the trees that have no open split, and that of each
  // tree's highest leaf, in the order of the trees, so that no point sums higher.
  std::vector<double> settled, ceilings;
  // No leaf that was out of reach costs less.
  double beyond = kInfinity;

  std::vector<Index> cuts;  // each as a split of the forest
  std::vector<Axis> axes;
  // By state: its cheapest value, and the share that this takes of the cost that the box leaves.
  // Columns do not compete under L-infinity, so there all shares are 0.
  std::vector<double> values, shares;
  bool is_priced = false;

 private:
  // A place in `splits`, or the complement of one in `leaves`, with the range of its heights.
  struct Branch {
    std::int32_t place;
    double lowest, highest;
  };
  // An open split whose second side is still to come, or is under way.
  struct Fork {
    Index node, mark;
    bool first_is_right, has_first;
    Branch first;
  };

  Branch prune_tree(Box& box, Index tree, double limit, const Contest& contest);
  void prefetch(Index node) const;
  Branch add_leaf(Index node, const Contest& contest);
  Branch join(const Fork& fork, const Branch& second, const Contest& contest);
  void add_states(const Box& box, double spare, Axis& axis);

  const Row& row_;
  const Goal& goal_;
  Index work_ = 0;
  std::vector<Fork> forks_;
  std::vector<double> highest_;  // by margin, in the tree at hand
  // By cut of the forest: a bit for whether it is open, and its place in `cuts`.
  std::vector<std::uint64_t> open_cuts_;
  std::vector<std::int32_t> cut_places_;
};

}  // namespace fastml::evasion
