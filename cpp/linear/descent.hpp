// Minimises a quadratic plus level * sum(l1[j] |w[j]| + l2[j] w[j]^2 / 2) by coordinate descent.
//
// A round sweeps the coordinates that want to move, and then those that are not zero (Friedman,
// Hastie and Tibshirani 2010). Anderson extrapolation shortens the slow tail (Bertrand and Massias
// 2021). Solving exactly for the non-zero ones, the support, ends it: that is done whenever the
// sweeps have cost as much. Its factor is kept, so a support that changes little is cheap to solve.
#pragma once

#include <span>
#include <vector>

#include "linear/cholesky.hpp"
#include "linear/quadratic.hpp"

namespace fastml::linear {

struct Penalty {
  std::span<const double> l1;
  std::span<const double> l2;
  bool positive = false;
};

struct DescentResult {
  Index rounds = 0;
  double gap = 0;
};

class Descent {
 public:
  // The quadratic's current point is `origin`, where it has this gradient and value.
  Descent(Quadratic& quadratic, Penalty penalty, std::span<const double> origin,
          std::span<const double> gradient, double value);

  void move_to(std::span<const double> point);
  std::span<const double> point() const { return point_; }

  // For half a sum of squares with one penalty for all coordinates: stops on the duality gap.
  DescentResult close_gap(double level, double tolerance, Index max_rounds);
  // For any quadratic: stops when the optimality conditions hold `factor` times better.
  DescentResult reduce_violation(double factor, Index max_rounds);

 private:
  double l1(Index j) const { return level_ * penalty_.l1[j]; }
  double l2(Index j) const { return level_ * penalty_.l2[j]; }
  double move(Index j, double to, double slope);
  double violation(Index j) const;
  void refresh_slopes();
  double promised_decrease() const;
  double objective() const;
  double duality_gap() const;
  void run_round(double enough);
  double sweep(std::span<const Index> coordinates);
  bool try_point(std::span<const Index> coordinates, std::vector<double> values);
  void extrapolate(std::span<const Index> coordinates, const std::vector<double>& history);
  void forget_factor();
  void unfactorise(Index position);
  bool factorise_support();
  bool solve_on_support();

  Quadratic& quadratic_;
  Penalty penalty_;
  std::vector<double> point_;
  double value_;
  double first_value_;
  double level_ = 1;
  // The coordinates that may move.
  std::vector<Index> candidates_;
  // Of the quadratic alone, as of the last refresh.
  std::vector<double> slopes_;
  // Operations spent on sweeps since the last exact solve.
  double sweep_work_ = 0;
  // Of the Hessian with the L2 penalty, at these coordinates.
  Cholesky factor_;
  std::vector<Index> factorised_;
};

}  // namespace fastml::linear
