// Proofs, by depth-first branch and bound over boxes.
//
// A *probe* asks whether any point has at most a given loss. It prunes the trees to the box, and
// drops the box if the bounds of single moves, or the relaxation, show that no point in it is high
// enough. Otherwise it splits the box. Points that it comes across go to the record, and then only
// better ones count.
#pragma once

#include <vector>

#include "evasion/record.hpp"
#include "evasion/relaxation.hpp"
#include "evasion/single_moves.hpp"

namespace fastml::evasion {

class Branching {
 public:
  // No point has a loss below `bound`.
  Branching(const Row& row, const Goal& goal, Record& record, double bound, SplitPlaces& places);

  double bound() const;
  // Visits to nodes, and their like, in all probes so far.
  Index work() const { return work_; }

  // Raises the bound above `loss` or to the record, unless that takes more than about `max_work`.
  // If `any_will_do`, it also ends once the record is at most `loss`. False if the work ran out.
  bool probe(double loss, Index max_work, bool any_will_do = false);

 private:
  // The attacker must win one case.
  struct Case {
    Contest contest;
    Multipliers multipliers;  // for the whole box
    double bound;
  };
  // A box still to be examined: one side of a split of the box at `mark`.
  struct Branch {
    Index mark;
    Side side;
    Contest contest;
    Multipliers multipliers;
  };
  enum class Outcome { kDropped, kSplit, kStopped };

  bool probe(Case& at);
  // Bounds and narrows the box at hand, for as long as that pays.
  Outcome examine(Contest& contest, Multipliers& multipliers, bool is_root);
  // Whether the point became the record.
  bool offer(const Point& point);
  bool is_answered() const { return any_will_do_ && record_.loss() <= loss_; }
  double most_loss() const { return std::min(loss_, std::nextafter(record_.loss(), -kInfinity)); }

  const Row& row_;
  const Goal& goal_;
  Record& record_;
  Box box_;
  Subforest subforest_;
  SingleMoves single_moves_;
  Relaxation relaxation_;
  std::vector<Case> cases_;
  Index work_ = 0;

  // The probe under way.
  double loss_ = 0;
  Index last_work_ = 0;
  bool any_will_do_ = false;
  // No leaf that it has left out costs less.
  double beyond_ = 0;
};

}  // namespace fastml::evasion
