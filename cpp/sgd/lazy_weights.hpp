// A weight vector whose decay, L1 penalty and running sum cost a step only the columns that its
// rows hold, which is what makes sparse rows cheap.
//
// The weights are scale * v (Bottou 2012), and their sum over the counted steps is
// sum + counted_scale * v. The L1 penalty is the cumulative one of Tsuruoka, Tsujii and Ananiadou
// (2009): a column is pulled toward 0 by all that it could have been, less what it has been.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"
#include "linear/entries.hpp"

namespace fastml::sgd {

// A pass over all weights is shared out in pieces of this size.
inline constexpr Index kWeightsPerItem = 1 << 15;

class LazyWeights {
 public:
  // `sum` is null without averaging, and `pulled` without an L1 penalty.
  LazyWeights(double* values, double* sum, double* pulled, Index size)
      : v_(values), sum_(sum), pulled_(pulled), size_(size) {}

  template <class Rows>
  double dot(Rows x, Index row) const {
    return scale_ * linear::row_dot(x, row, v_);
  }

  void decay(double factor) {
    scale_ *= factor;
    if (scale_ < (sum_ ? kLeastSummedScale : kLeastScale)) settle();
  }

  template <class Rows>
  void add(Rows x, Index row, double step) {
    if (step == 0) return;
    step /= scale_;
    linear::add_row(x, row, step, v_);
    if (counted_scale_ != 0) linear::add_row(x, row, -counted_scale_ * step, sum_);
  }

  // `allowance` is the sum of the L1 steps so far.
  template <class Rows>
  void pull_to_zero(Rows x, Index row, double allowance) {
    const double scale = scale_, inverse = 1 / scale_, counted = counted_scale_;
    linear::for_entries(x, row, [&](Index j, double) {
      const double weight = scale * v_[j];
      const double sign = std::copysign(1.0, weight);
      const double size = std::max(std::abs(weight) - (allowance + sign * pulled_[j]), 0.0);
      const double shrunk = weight == 0 ? 0 : sign * size;
      pulled_[j] += shrunk - weight;
      if (counted != 0) sum_[j] -= counted * (shrunk * inverse - v_[j]);
      v_[j] = shrunk * inverse;
    });
  }

  void count_in_sum() { counted_scale_ += scale_; }

  // Leaves the plain weights and their plain sum in the arrays.
  void settle() {
    const double scale = scale_, counted = counted_scale_;
    if (counted != 0) {
      for (Index j = 0; j < size_; ++j) sum_[j] += counted * v_[j];
    }
    if (scale != 1) {
      parallel_blocks(size_, kWeightsPerItem, threads_for(size_), [&](Range range, int) {
        for (double& weight : std::span(v_ + range.begin, range.size())) weight *= scale;
      });
    }
    scale_ = 1;
    counted_scale_ = 0;
  }

 private:
  // v stays far from overflow. The two terms of the sum cancel by as much as 1 / scale.
  static constexpr double kLeastScale = 1e-30;
  static constexpr double kLeastSummedScale = 1e-4;

  double* v_;
  double* sum_;
  double* pulled_;
  Index size_;
  double scale_ = 1;
  double counted_scale_ = 0;
};

}  // namespace fastml::sgd
