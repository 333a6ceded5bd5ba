// The smallest change that makes a sum of trees predict otherwise, and its largest shift.
//
// A *point* is a valid version of the row under attack, and its *cost* stands for its distance
// from the row. A *margin* is one class's score less another's, and the *lead* is the margin that
// decides: the attacker wins at a point whose lead is at least 0. A *box* is the set of points on
// given sides of some splits. The *record* is the best point found so far.
//
// For each row: (1) bound the cost by letting each tree pick its best leaf alone; (2) raise that
// bound by branch and bound, which settles most rows; (3) look for good points by annealing;
// (4) branch again, until the bound meets the record or the work runs out.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "evasion/row.hpp"

namespace fastml::evasion {

// The rows under attack; see Row, Scores and Goal. `origin` holds NaN at a missing cell.
struct Attack {
  MatrixView<const double> origin, lower, upper, features, scores;
  std::span<const double> scale, slack;
  std::span<const bool> whole;
  std::span<const Index> labels;
  bool targeted;
  Norm norm;
  std::optional<double> budget;
  // If there are any, in rising order, it is enough to know which of these distances allow a win.
  std::span<const double> radii;
  // If false, the search ends once it has good points, with whatever bound it has by then.
  bool wants_proof;
  // Scales the work spent on each row.
  double effort;
  std::uint64_t seed;
};

// Writes each row's best point, or its origin. `bounds` gets a distance below which nothing wins
// or, if there is a budget, a lead that nothing within it exceeds.
void search(const Forest& forest, const Attack& attack, MatrixView<double> points,
            std::span<double> bounds);

}  // namespace fastml::evasion
