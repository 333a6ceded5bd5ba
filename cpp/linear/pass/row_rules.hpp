// The rules that make a pass over the rows compute a loss's gradient, or its Hessian's products.
#pragma once

#include <cstdint>

#include "linear/pass/row_pass.hpp"
#include "loss/loss.hpp"

namespace fastml::linear {

// The gradient of a loss of one score.
class PointwiseRule : public RowRule {
 public:
  // Unless `hessians` is empty, it gets each row's weighted second derivative.
  PointwiseRule(loss::Loss loss, std::span<const double> targets, std::span<const double> weights,
                std::span<double> hessians)
      : loss_(loss), targets_(targets), weights_(weights), hessians_(hessians) {}

  double apply(Range rows, MatrixView<double> scores) const override;

 private:
  loss::Loss loss_;
  std::span<const double> targets_;
  std::span<const double> weights_;
  std::span<double> hessians_;
};

// The gradient of the softmax loss. Also fills `probabilities`.
class SoftmaxRule : public RowRule {
 public:
  SoftmaxRule(std::span<const std::int32_t> labels, std::span<const double> weights,
              MatrixView<double> probabilities)
      : labels_(labels), weights_(weights), probabilities_(probabilities) {}

  double apply(Range rows, MatrixView<double> scores) const override;

 private:
  std::span<const std::int32_t> labels_;
  std::span<const double> weights_;
  MatrixView<double> probabilities_;
};

enum class HessianPart { product, diagonal };

// Each row's Hessian times its scores, or that Hessian's diagonal. It is the row's weight times the
// Hessian of the softmax at `probabilities` or, without those, times the identity.
class HessianRule : public RowRule {
 public:
  HessianRule(HessianPart part, std::span<const double> weights,
              MatrixView<const double> probabilities)
      : part_(part), weights_(weights), probabilities_(probabilities) {}

  double apply(Range rows, MatrixView<double> scores) const override;

 private:
  HessianPart part_;
  std::span<const double> weights_;
  MatrixView<const double> probabilities_;
};

}  // namespace fastml::linear
