#include "linear/losses.hpp"

#include <algorithm>
#include <cmath>

#include "simd/row_math.hpp"

namespace fastml::linear {

double GradientRule::apply(Range rows, MatrixView<double> scores) const {
  if (loss_ == Loss::logistic) return logistic(rows, scores);
  return loss_ == Loss::softmax ? softmax(rows, scores) : squared_hinge(rows, scores);
}

double GradientRule::logistic(Range rows, MatrixView<double> scores) const {
  double* curvature = curvature_.row(rows.begin);
  for (Index i = 0; i < scores.rows; ++i) curvature[i] = -std::abs(scores(i, 0));
  simd::routines<simd::RowMathTable, double>().exp(curvature, scores.rows);
  double total = 0;
  for (Index i = 0; i < scores.rows; ++i) {
    const double weight = weights_[rows.begin + i], sign = 2.0 * labels_[rows.begin + i] - 1;
    const double margin = sign * scores(i, 0), odds = curvature[i], likelier = 1 / (1 + odds);
    // The second term restores what rounding 1 + odds lost, at half the cost of log1p.
    const double softplus = std::log(1 + odds) + (odds - ((1 + odds) - 1)) * likelier;
    total += weight * (softplus + 0.5 * (std::abs(margin) - margin));
    scores(i, 0) = -weight * sign * likelier * std::max(odds, static_cast<double>(margin < 0));
    curvature[i] = odds * likelier * likelier;
  }
  return total;
}

double GradientRule::squared_hinge(Range rows, MatrixView<double> scores) const {
  double total = 0;
  for (Index i = 0; i < scores.rows; ++i) {
    const double weight = weights_[rows.begin + i], sign = 2.0 * labels_[rows.begin + i] - 1;
    const double shortfall = std::max(1 - sign * scores(i, 0), 0.0);
    total += weight * shortfall * shortfall;
    scores(i, 0) = -2 * weight * sign * shortfall;
    curvature_(rows.begin + i, 0) = 2.0 * (shortfall > 0);
  }
  return total;
}

double GradientRule::softmax(Range rows, MatrixView<double> scores) const {
  const MatrixView<double> chances = curvature_.row_range(rows);
  double total = 0;
  for (Index i = 0; i < scores.rows; ++i) {
    const double top = *std::max_element(scores.row(i), scores.row(i) + scores.cols);
    for (Index k = 0; k < scores.cols; ++k) chances(i, k) = scores(i, k) - top;
    total -= weights_[rows.begin + i] * chances(i, labels_[rows.begin + i]);
  }
  simd::routines<simd::RowMathTable, double>().exp(chances.data, chances.rows * chances.cols);
  for (Index i = 0; i < scores.rows; ++i) {
    const double weight = weights_[rows.begin + i];
    const Index label = labels_[rows.begin + i];
    // Summed apart, because 1 - chance loses its digits as the chance nears 1.
    double others = 0;
    for (Index k = 0; k < scores.cols; ++k) others += k == label ? 0 : chances(i, k);
    const double own = chances(i, label), sum = own + others;
    total += weight * std::log1p(others - (1 - own));
    for (Index k = 0; k < scores.cols; ++k) {
      chances(i, k) /= sum;
      scores(i, k) = weight * chances(i, k);
    }
    scores(i, label) = -weight * others / sum;
  }
  return total;
}

double HessianRule::apply(Range rows, MatrixView<double> scores) const {
  for (Index i = 0; i < scores.rows; ++i) {
    const double weight = weights_[rows.begin + i];
    const double* c = curvature_.row(rows.begin + i);
    double* s = scores.row(i);
    if (scores.cols == 1) {
      *s = weight * *c * (diagonal_ ? 1 : *s);
      continue;
    }
    double mean = 0;
    for (Index k = 0; k < scores.cols; ++k) mean += c[k] * s[k];
    for (Index k = 0; k < scores.cols; ++k) {
      s[k] = weight * c[k] * (diagonal_ ? 1 - c[k] : s[k] - mean);
    }
  }
  return 0;
}

double ResidualRule::apply(Range rows, MatrixView<double> scores) const {
  double total = 0;
  for (Index i = 0; i < scores.rows; ++i) {
    const double residual = scores(i, 0) - targets_[rows.begin + i];
    scores(i, 0) = weights_[rows.begin + i] * residual;
    total += scores(i, 0) * residual;
  }
  return total / 2;
}

}  // namespace fastml::linear
