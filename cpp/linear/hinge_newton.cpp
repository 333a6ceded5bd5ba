#include "linear/hinge_newton.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "base/parallel.hpp"
#include "linear/cholesky.hpp"
#include "linear/descent.hpp"
#include "linear/entries.hpp"

namespace fastml::linear {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Index kRowsPerItem = 2048;
// The bases are renewed once a step promises less than this share of the rows' gap. The rows then
// get stiffer by this factor, up to that multiple of their cost.
constexpr double kRenewal = 0.5;
constexpr double kStiffening = 2.5;
constexpr double kMostStiffness = 1e7;
// A line search leaves this share of the slope.
constexpr double kLeftSlope = 1e-2;
constexpr int kMaxTrials = 40;
// If this many steps do not halve the gap, rounding has the upper hand.
constexpr Index kPatience = 40;
// How exactly coordinate descent solves for a step.
constexpr double kStepAccuracy = 1e-2;
constexpr Index kMaxRounds = 10;

struct Row {
  double base, multiplier;
  // The multiplier before it is clamped, and how fast the margin moves along the step.
  double pull, rate;
};

struct Sums {
  double loss, gap;
  // The sum of multiplier * signed row, and the lower triangle of the rows' Hessian.
  std::vector<double> rows, hessian;
};

double dot(std::span<const double> left, std::span<const double> right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

template <class Rows>
class HingeNewton {
 public:
  HingeNewton(Rows x, const DualProblem& problem, std::span<double> w)
      : x_(x),
        problem_(problem),
        w_(w),
        rows_(x.rows),
        threads_(threads_for(x.rows * (20 + entries_per_row(x)))) {}

  DualResult run() {
    std::ranges::fill(w_, 0.0);
    const Index width = std::ssize(w_);
    double best_gap = kInfinity;
    for (Index steps = 0, idle = 0;; ++steps) {
      Sums sums = evaluate();
      std::vector<double> downhill = std::move(sums.rows);
      for (Index j = 0; j < width; ++j) {
        downhill[j] -= w_[j];
        sums.hessian[j * width + j] += 1;
      }
      const double objective = sums.loss + dot(w_, w_) / 2,
                   gap = sums.gap + dot(downhill, downhill) / 2;
      if (!std::isfinite(gap + objective)) return {steps, false};
      if (gap <= problem_.relative_gap * objective) return {steps, true};
      if (gap < best_gap / 2) best_gap = gap, idle = 0;
      if (steps >= problem_.max_epochs || ++idle > kPatience) return {steps, false};

      std::vector<double> step = downhill;
      Cholesky(sums.hessian, width).solve(step);
      const double promise = dot(step, downhill),
                   length = search(step, promise, dot(step, step), kInfinity);
      for (Index j = 0; j < width; ++j) w_[j] += length * step[j];
      // A row's gap is settled once it is far below what is asked.
      if (!is_squared_ && promise < kRenewal * sums.gap &&
          sums.gap > problem_.relative_gap * objective / 2)
        renew(length);
    }
  }

  // Proximal steps, each from coordinate descent on the quadratic that holds at its start.
  DualResult run_with_l1() {
    std::ranges::fill(w_, 0.0);
    const Index width = std::ssize(w_);
    const std::vector<double> ones(width, 1.0), zeros(width);
    for (Index steps = 0;; ++steps) {
      Sums sums = evaluate();
      double norm = 0, steepest = 1;
      std::vector<double> gradient(width);
      for (Index j = 0; j < width; ++j) {
        norm += std::abs(w_[j]);
        gradient[j] = -sums.rows[j];
        steepest = std::max(steepest, std::abs(gradient[j]));
        for (Index k = 0; k < j; ++k) sums.hessian[k * width + j] = sums.hessian[j * width + k];
      }
      // The multipliers, divided by `steepest`, are feasible for the dual.
      const double excess = 1 - 1 / steepest;
      const double gap = sums.loss * excess * excess + norm + dot(gradient, w_) / steepest;
      if (!std::isfinite(gap + dot(sums.hessian, sums.hessian))) return {steps, false};
      if (std::abs(gap) <= problem_.relative_gap * (sums.loss + norm)) return {steps, true};
      if (steps >= std::min(problem_.max_epochs, kPatience)) return {steps, false};

      const auto quadratic = stored_quadratic({sums.hessian.data(), width, width}, gradient);
      Descent descent(*quadratic, {ones, zeros}, w_, gradient, 0);
      descent.reduce_violation(kStepAccuracy, kMaxRounds);
      std::vector<double> step(width);
      double promise = 0;
      for (Index j = 0; j < width; ++j) {
        step[j] = descent.point()[j] - w_[j];
        promise -= gradient[j] * step[j] + (std::abs(descent.point()[j]) - std::abs(w_[j]));
      }
      // Up to the step's end, the penalty lies below its chord.
      const double length = promise > 0 ? search(step, promise, 0, 1) : 1;
      for (Index j = 0; j < width; ++j) w_[j] += length * step[j];
    }
  }

 private:
  double signed_score(Index i, std::span<const double> w) const {
    return (2 * problem_.labels[i] - 1) * (row_dot(x_, i, w.data()) + problem_.bias * w.back());
  }
  double limit(Index i) const { return is_squared_ ? kInfinity : problem_.costs[i]; }
  double pull_at(Index i, double length) const {
    return rows_[i].pull - length * stiffness_ * problem_.costs[i] * rows_[i].rate;
  }

  // Adds weight * (row i, bias) (row i, bias)' to a lower triangle.
  void add_square(Index i, double weight, double* hessian) const {
    const Index width = x_.cols + 1;
    for_entries(x_, i, [&](Index j, double value) {
      if (value == 0) return;
      if constexpr (requires { x_.stored(); }) {
        add_row(x_, i, weight * value, hessian + j * width);
      } else {
        add_row(x_.col_range({0, j + 1}), i, weight * value, hessian + j * width);
      }
    });
    add_row(x_, i, weight * problem_.bias, hessian + x_.cols * width);
    hessian[width * width - 1] += weight * problem_.bias * problem_.bias;
  }

  Sums evaluate() {
    const auto summarise = [&](Range range, int) {
      Sums sums{0, 0, std::vector<double>(w_.size()), std::vector<double>(w_.size() * w_.size())};
      for (Index i = range.begin; i < range.end; ++i) {
        const double cost = problem_.costs[i];
        if (cost == 0) continue;
        Row& row = rows_[i];
        const double shortfall = 1 - signed_score(i, w_), excess = std::max(shortfall, 0.0);
        row.pull = row.base + stiffness_ * cost * shortfall;
        row.multiplier = std::clamp(row.pull, 0.0, limit(i));
        sums.loss += cost * excess * (is_squared_ ? excess : 1);
        if (!is_squared_) sums.gap += cost * excess - row.multiplier * shortfall;
        if (row.multiplier == 0) continue;
        const double factor = (2 * problem_.labels[i] - 1) * row.multiplier;
        add_row(x_, i, factor, sums.rows.data());
        sums.rows.back() += factor * problem_.bias;
        if (row.pull < limit(i)) add_square(i, stiffness_ * cost, sums.hessian.data());
      }
      return sums;
    };
    return parallel_sum(
        x_.rows, kRowsPerItem, threads_, summarise, [](Sums& left, const Sums& right) {
          left.loss += right.loss;
          left.gap += right.gap;
          std::ranges::transform(left.rows, right.rows, left.rows.begin(), std::plus{});
          std::ranges::transform(left.hessian, right.hessian, left.hessian.begin(), std::plus{});
        });
  }

  // The slope along the step is piecewise linear. Newton's method finds its zero, within a bracket.
  // `square` is the penalty's second derivative along the step.
  double search(std::span<const double> step, double promise, double square, double longest) {
    double low = 0, high = longest, length = 1;
    for (int trial = 0; trial < kMaxTrials; ++trial) {
      const auto [rise, bend] = parallel_sum(
          x_.rows, kRowsPerItem, threads_,
          [&](Range range, int) {
            double slope = 0, curvature = 0;
            for (Index i = range.begin; i < range.end; ++i) {
              Row& row = rows_[i];
              if (trial == 0 && problem_.costs[i] > 0) row.rate = signed_score(i, step);
              const double pull = pull_at(i, length),
                           multiplier = std::min(std::max(pull, 0.0), limit(i));
              slope += (row.multiplier - multiplier) * row.rate;
              curvature += (pull == multiplier) * problem_.costs[i] * row.rate * row.rate;
            }
            return std::pair{slope, curvature};
          },
          [](auto& left, const auto& right) {
            left.first += right.first;
            left.second += right.second;
          });
      const double slope = rise + length * square - promise;
      if (!(std::abs(slope) > kLeftSlope * promise) || (slope < 0 && length == longest))
        return length;
      (slope < 0 ? low : high) = length;
      length -= slope / (square + stiffness_ * bend);
      if (!(length > low && length < high)) length = (low + high) / 2;
    }
    return low;
  }

  void renew(double length) {
    parallel_blocks(x_.rows, kRowsPerItem, threads_, [&](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i)
        rows_[i].base = std::clamp(pull_at(i, length), 0.0, limit(i));
    });
    stiffness_ = std::min(kStiffening * stiffness_, kMostStiffness);
  }

  Rows x_;
  const DualProblem& problem_;
  std::span<double> w_;
  std::vector<Row> rows_;
  int threads_;
  bool is_squared_ = problem_.loss == loss::Kind::squared_hinge;
  // For each unit of a row's cost.
  double stiffness_ = is_squared_ ? 2 : 0.9;
};

}  // namespace

template <class Rows>
DualResult minimise_hinge(Rows x, const DualProblem& problem, std::span<double> w) {
  HingeNewton<Rows> newton(x, problem, w);
  return problem.has_l1 ? newton.run_with_l1() : newton.run();
}

template DualResult minimise_hinge(MatrixView<const float>, const DualProblem&, std::span<double>);
template DualResult minimise_hinge(MatrixView<const double>, const DualProblem&, std::span<double>);
template DualResult minimise_hinge(CsrView<float>, const DualProblem&, std::span<double>);
template DualResult minimise_hinge(CsrView<double>, const DualProblem&, std::span<double>);

}  // namespace fastml::linear
