// Losses of a linear model's scores, with their first and second derivatives.
//
// A row's Hessian with respect to its scores is weight * c for one score, and
// weight * (diag(c) - c c') for the softmax, where c is its row of `curvature`.
#pragma once

#include <cstdint>

#include "linear/row_pass.hpp"

namespace fastml::linear {

enum class Loss { logistic, squared_hinge, softmax };

// Multipliers are the loss's derivatives. Also records the curvature.
class GradientRule : public RowRule {
 public:
  // With one score, a label is 1 for the positive class and 0 for the other.
  GradientRule(Loss loss, std::span<const std::int32_t> labels, std::span<const double> weights,
               MatrixView<double> curvature)
      : loss_(loss), labels_(labels), weights_(weights), curvature_(curvature) {}

  double apply(Range rows, MatrixView<double> scores) const override;

 private:
  double logistic(Range rows, MatrixView<double> scores) const;
  double squared_hinge(Range rows, MatrixView<double> scores) const;
  double softmax(Range rows, MatrixView<double> scores) const;

  Loss loss_;
  std::span<const std::int32_t> labels_;
  std::span<const double> weights_;
  MatrixView<double> curvature_;
};

// Multipliers are each row's Hessian times its scores or, if `diagonal`, that Hessian's diagonal.
class HessianRule : public RowRule {
 public:
  HessianRule(std::span<const double> weights, MatrixView<const double> curvature, bool diagonal)
      : weights_(weights), curvature_(curvature), diagonal_(diagonal) {}

  double apply(Range rows, MatrixView<double> scores) const override;

 private:
  std::span<const double> weights_;
  MatrixView<const double> curvature_;
  bool diagonal_;
};

// Half the squared residual of one score. Multipliers are its derivatives.
class ResidualRule : public RowRule {
 public:
  ResidualRule(std::span<const double> targets, std::span<const double> weights)
      : targets_(targets), weights_(weights) {}

  double apply(Range rows, MatrixView<double> scores) const override;

 private:
  std::span<const double> targets_;
  std::span<const double> weights_;
};

}  // namespace fastml::linear
