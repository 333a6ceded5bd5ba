// One row under attack: which changes to it are valid, and what they cost.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "evasion/forest.hpp"

namespace fastml::evasion {

enum class Norm { kOne, kTwo, kMax };

// A value for each column, and a last NaN for the splits that no column moves.
using Point = std::vector<double>;

// Covers the rounding of a sum of costs, whose order differs from path to path.
inline constexpr double kCostRounding = 1e-13;

// A *cost* is a distance, squared under L2, so that the columns' costs add up or take a maximum.
struct Row {
  const Forest& forest;
  Norm norm;
  std::span<const double> scale;
  std::span<const bool> whole;
  const double* lower;
  const double* upper;
  const double* features;
  Point origin;  // NaN at a missing cell

  double cost_of(double distance) const {
    return norm == Norm::kTwo ? distance * distance : distance;
  }
  double distance_of(double cost) const { return norm == Norm::kTwo ? std::sqrt(cost) : cost; }

  double cost_rounding() const { return norm == Norm::kMax ? 0 : kCostRounding; }

  double cost(Index column, double value) const {
    // Capped so that sums stay finite: an infinite cost would pass for a proof.
    constexpr double kLargestCost = 1e300;
    const double change = std::abs(value - origin[column]);
    const double size = forest.levels(column) ? (change > 0) : change;
    return std::min(cost_of(size / scale[column]), kLargestCost);
  }

  // The cost of a point after one column has moved. Under L-infinity it never falls.
  double moved(double total, Index column, double from, double to) const {
    if (norm == Norm::kMax) return std::max(total, cost(column, to));
    return total + (cost(column, to) - cost(column, from));
  }

  double cost(const Point& point) const {
    double total = 0;
    for (Index column = 0; column < forest.columns(); ++column) {
      if (is_changed(point, column)) total = moved(total, column, origin[column], point[column]);
    }
    return total;
  }

  bool can_take(Index column, Index level) const {
    const auto value = static_cast<double>(level);
    return value == origin[column] ||
           (lower[column] <= value && value <= upper[column] && forest.is_allowed(column, level));
  }

  bool is_changed(const Point& point, Index column) const {
    return std::abs(point[column] - origin[column]) > 0;
  }

  bool goes_right(Index node, const Point& point) const {
    return forest.goes_right(node, point[forest[node].column], features);
  }

  // The leaf that `point` reaches from `node`. Counts the nodes passed in `work`.
  Index descend(Index node, const Point& point, Index& work) const {
    for (; !forest.is_leaf(node); ++work) node = forest[node].children[goes_right(node, point)];
    return node;
  }
};

}  // namespace fastml::evasion
