// Losses on a network's raw outputs. Each is paired with the link that makes its gradient
// prediction - target.
#pragma once

#include <cmath>

#include "network/examples.hpp"
#include "network/layer.hpp"
#include "simd/row_math.hpp"

namespace fastml::network {

enum class Loss { softmax, logistic, squared, poisson };

struct Targets {
  Loss loss;
  // For softmax, a class index per output step; otherwise a value per output.
  MatrixView<const std::int32_t> labels;
  Rows values;
  // One per row, or empty.
  std::span<const double> weights;
  // A factor on the loss and its gradient.
  double scale = 1;

  double weight(Index row) const { return weights.empty() ? 1 : weights[row]; }
};

template <class T>
double softmax_loss(const T* logits, Index label, Index count, T* delta) {
  const T largest = *std::max_element(logits, logits + count);
  for (Index j = 0; j < count; ++j) delta[j] = logits[j] - largest;
  simd::routines<simd::RowMathTable, T>().exp(delta, count);
  double total = 0;
  for (Index j = 0; j < count; ++j) total += delta[j];
  const T share = static_cast<T>(1 / total);
  for (Index j = 0; j < count; ++j) delta[j] *= share;
  delta[label] -= 1;
  return std::log(total) - (logits[label] - largest);
}

// `delta` holds the targets on entry.
template <class T>
double value_loss(Loss loss, const T* outputs, Index count, T* delta) {
  if (loss == Loss::squared) {
    for (Index j = 0; j < count; ++j) delta[j] = outputs[j] - delta[j];
    return simd::routines<simd::RowMathTable, T>().dot(delta, delta, count) / 2;
  }
  double total = 0;
  for (Index j = 0; j < count; ++j) {
    const double z = outputs[j], y = delta[j];
    if (loss == Loss::logistic) {
      const double odds = std::exp(-std::abs(z));
      total += std::max(z, 0.0) - y * z + std::log1p(odds);
      delta[j] = static_cast<T>((z > 0 ? 1 : odds) / (1 + odds) - y);
    } else {
      // Half the Poisson deviance.
      const double mean = std::exp(z);
      total += (y > 0 ? y * (std::log(y) - z) : 0) - y + mean;
      delta[j] = static_cast<T>(mean - y);
    }
  }
  return total;
}

// One example's weighted loss, averaged over its `length` real steps, and the delta of that.
template <class T>
double example_loss(const Targets& targets, Index row, const Shape& shape, Index length,
                    const T* outputs, T* delta) {
  const Index width = shape.channels, real = length * width;
  double total = 0;
  if (targets.loss == Loss::softmax) {
    for (Index t = 0; t < length; ++t) {
      total += softmax_loss(outputs + t * width, targets.labels(row, t), width, delta + t * width);
    }
  } else {
    read_row(targets.values, row, delta);
    total = value_loss(targets.loss, outputs, real, delta);
  }
  const double weight = targets.weight(row) * targets.scale / static_cast<double>(length);
  for (Index j = 0; weight != 1 && j < real; ++j) delta[j] *= static_cast<T>(weight);
  std::fill(delta + real, delta + shape.size(), T{0});
  return weight * total;
}

}  // namespace fastml::network
