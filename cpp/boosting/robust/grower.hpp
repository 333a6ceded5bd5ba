// Grows the splits of one tree, always at the leaf that gains most.
#pragma once

#include "base/random.hpp"
#include "boosting/robust/split_search.hpp"

namespace fastml::boosting::robust {

class Grower {
 public:
  Grower(const Rows& rows, std::span<const Column> columns, const Settings& settings);

  // Each leaf's value is the Newton step of all its members. Several threads may call this at once.
  tree::Tree grow(Members root, RandomStream random) const;

 private:
  struct Leaf {
    Members members;
    Sums total;
    Split best;
    // The entry of the tree's `children` that points here.
    Index link;
  };

  Leaf make_leaf(Members members, Index link, RandomStream* random) const;
  void record_split(const Leaf& leaf, tree::Tree& tree) const;
  std::array<Members, 2> partition(const Members& members, const tree::Tree& tree) const;

  const Rows& rows_;
  std::span<const Column> columns_;
  const Settings& settings_;
  std::vector<NumberCuts> cuts_;
  // The columns in which the attacker leaves something to learn.
  std::vector<std::int32_t> usable_;
};

}  // namespace fastml::boosting::robust
