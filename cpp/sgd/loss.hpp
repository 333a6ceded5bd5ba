// The losses of stochastic gradient descent, each beside its derivative by the score.
#pragma once

#include <algorithm>
#include <cmath>

namespace fastml::sgd {

// The first five take a target of -1 or 1.
enum class Loss {
  hinge,
  perceptron,
  squared_hinge,
  modified_huber,
  log_loss,
  squared_error,
  huber,
  epsilon_insensitive,
  squared_epsilon_insensitive,
};

struct LossAt {
  double value;
  double slope;
};

inline LossAt evaluate(Loss loss, double epsilon, double score, double target) {
  const double margin = score * target;
  const double shortfall = std::max(1 - margin, 0.0);
  const double error = score - target;
  const double excess = std::max(std::abs(error) - epsilon, 0.0);
  switch (loss) {
    case Loss::hinge:
      return {shortfall, margin <= 1 ? -target : 0};
    case Loss::perceptron:
      return {std::max(-margin, 0.0), margin <= 0 ? -target : 0};
    case Loss::modified_huber:
      if (margin < -1) return {-4 * margin, -4 * target};
      [[fallthrough]];
    case Loss::squared_hinge:
      return {shortfall * shortfall, -2 * shortfall * target};
    case Loss::log_loss: {
      const double odds = std::exp(-std::abs(margin));
      return {std::max(-margin, 0.0) + std::log1p(odds),
              -target * (margin > 0 ? odds : 1) / (1 + odds)};
    }
    case Loss::huber:
      if (excess > 0) return {epsilon * (excess + epsilon / 2), std::copysign(epsilon, error)};
      [[fallthrough]];
    case Loss::squared_error:
      return {error * error / 2, error};
    case Loss::epsilon_insensitive:
      return {excess, excess > 0 ? std::copysign(1.0, error) : 0};
    case Loss::squared_epsilon_insensitive:
      return {excess * excess, std::copysign(2 * excess, error)};
  }
  return {};
}

}  // namespace fastml::sgd
