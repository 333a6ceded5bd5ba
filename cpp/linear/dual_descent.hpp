// The L2-penalised linear SVM by coordinate descent on its dual (Hsieh et al. 2008):
//
//   minimise |w|^2 / 2 + sum of cost[i] * max(0, 1 - sign[i] * w . (x[i], bias))^p,  p = 1 or 2.
#pragma once

#include <cstdint>
#include <span>

#include "base/index.hpp"
#include "loss/loss.hpp"

namespace fastml::linear {

struct DualProblem {
  std::span<const std::int32_t> labels;  // 1 for the positive class, else 0
  std::span<const double> costs;
  double bias;          // the value of an extra, constant column
  loss::Kind loss;      // the hinge or the squared hinge
  double tolerance;     // on the projected gradient
  double relative_gap;  // the largest duality gap, as a share of the objective
  Index max_epochs;
  bool has_l1;  // |w|_1 in place of |w|^2 / 2, for hinge_newton.hpp and the squared hinge only
};

struct DualResult {
  Index epochs = 0;
  bool converged = false;
};

// Fills `w`, whose last entry belongs to the constant column.
template <class Rows>
DualResult descend_dual(Rows x, const DualProblem& problem, std::span<double> w);

}  // namespace fastml::linear
