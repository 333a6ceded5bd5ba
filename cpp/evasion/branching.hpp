// Proofs, by best-first branch and bound over boxes (after Devos, Meert and Davis 2021).
//
// Within a box and a cost, let every tree pick its own best leaf, whether or not the leaves share a
// point. No real point does better, so this relaxation bounds the loss of the box. Splitting the
// box of least bound, where the picks leave its nearest point, raises that bound until it meets
// the record or the work runs out.
#pragma once

#include <vector>

#include "evasion/record.hpp"

namespace fastml::evasion {

class Branching {
 public:
  Branching(const Row& row, const Goal& goal, Record& record);

  // A loss that no point is below, from the relaxation of the whole box.
  double first_bound();

  // A better one, from about `max_work` visits to nodes. It may improve the record.
  double refine(double bound, Index max_work);

 private:
  struct Leaf {
    double cost;
    Index tree, node;
  };
  struct Relaxation {
    double bound;
    double lead;
    Index split;    // -1 if the box's nearest point attains the bound
    double beyond;  // the least cost of a leaf that was out of reach
  };
  // One side of a split of the box `parent`.
  struct Branch {
    Index parent, node;
    bool right;
  };

  // `floor` is a bound that is known already.
  Relaxation relax(double limit, double floor);
  bool improves(Index tree, Index leaf) const;
  void pick(Index tree, Index leaf);
  double lead();
  Index choose_split();
  void enter(Index branch);
  void offer_leaf(Index leaf);

  const Row& row_;
  const Goal& goal_;
  Record& record_;
  Box box_;
  Index work_ = 0;
  // By tree: the leaf of the nearest point. By tree and margin: the picks, and their margins.
  std::vector<Index> homes_, picks_;
  std::vector<double> heights_, totals_;
  std::vector<Leaf> waiting_;
  std::vector<Branch> branches_;
};

}  // namespace fastml::evasion
