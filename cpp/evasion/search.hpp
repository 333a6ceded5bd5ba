// The smallest change that makes a sum of trees predict otherwise, and its largest shift.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "evasion/row.hpp"

namespace fastml::evasion {

// The rows under attack; see Row and Goal. `origin` holds NaN at a gap.
struct Attack {
  MatrixView<const double> origin, lower, upper, features, scores;
  std::span<const double> scale, slack;
  std::span<const bool> whole;
  std::span<const Index> labels;
  bool targeted;
  Norm norm;
  std::optional<double> budget;
  // Scales the work spent on each row.
  double effort;
  std::uint64_t seed;
};

// Writes each row's best point, or its origin. `bounds` gets a distance below which nothing wins
// or, if there is a budget, a lead that nothing within it exceeds.
void search(const Forest& forest, const Attack& attack, MatrixView<double> points,
            std::span<double> bounds);

}  // namespace fastml::evasion
