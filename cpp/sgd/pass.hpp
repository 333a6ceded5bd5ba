// One pass of stochastic gradient descent for a linear score, on
//
//   mean over rows of weight * loss(w.x + b, target) + l2 / 2 * |w|^2 + l1 * |w|_1
//
// A step takes the mean gradient of a batch, which may be one row or all.
#pragma once

#include <optional>
#include <span>

#include "base/matrix.hpp"
#include "loss/loss.hpp"

namespace fastml::sgd {

// The last two are the passive-aggressive steps of Crammer et al. (2006).
enum class Schedule { constant, optimal, invscaling, pa1, pa2 };

struct Settings {
  loss::Loss loss;
  double l1;
  double l2;
  Schedule schedule;
  // optimal: rate / (1 + rate * slowdown * (t - 1)); invscaling: rate / t^slowdown
  double slowdown;
  double intercept_rate;  // times the rate of the weights; 0 for no intercept
  Index batch_size;
  Index average_from;  // the first step that counts in the sums; 0 for none
};

// What a classifier's learner looks for: the rows whose target is `positive`.
struct Side {
  double positive;
  double positive_weight;
  double negative_weight;
};

// Its arrays are updated in place.
struct Learner {
  std::span<double> weights;
  double* intercept;
  std::span<double> sums;    // empty without averaging; ends with the intercept's
  std::span<double> pulled;  // empty without an L1 penalty; ends with the sum of the L1 steps
  double rate;               // the schedule's first; 0 once the learner has stopped
  Index step;                // the number of the next step, counted from 1
  std::optional<Side> side;
};

// The rows to visit, and the target and weight of every row.
struct Lesson {
  std::span<const Index> order;
  std::span<const double> targets;
  std::span<const double> weights;
};

// Returns the sum of the weighted losses, each taken just before its row's step.
template <class Rows>
double run_pass(Rows x, const Lesson& lesson, const Settings& settings, const Learner& learner);

}  // namespace fastml::sgd
