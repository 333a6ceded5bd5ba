#include "neighbors/sketch.hpp"

#include "simd/row_math.hpp"

namespace fastml::neighbors {
namespace {

using pairwise::Fold;

// Medians of this many rows place the centre well, whatever the outliers.
constexpr Index kSampleRows = 15;
// With a scale above 2^-900, a difference that overflows a double is beyond the clamp anyway.
constexpr int kLargestScaleExponent = 900;

Fold fold_for(const Metric& metric) {
  if (metric.kind() == Metric::Kind::chebyshev) return Fold::chebyshev;
  return metric.p() < 1.5 ? Fold::manhattan : Fold::squared_distance;
}

// The largest ratio of a vector's norm under `fold` to its p-norm (Hoelder's inequality).
double norm_ratio(const Metric& metric, Fold fold, Index cols) {
  const double exponent = (fold == Fold::manhattan ? 1 : 0.5) - 1 / metric.p();
  return exponent > 0 ? std::pow(static_cast<double>(cols), exponent) : 1;
}

double median(std::vector<double>& values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

Sketcher::Sketcher(const DenseRows& rows, const Metric& metric)
    : metric_(metric),
      fold_(fold_for(metric)),
      centre_(rows.cols),
      double_error_((rows.cols + 8.0) * 0x1p-50 / std::min(metric.p(), 1.0)),
      fold_error_(float_sum_error(rows.cols)) {
  const Index count = std::min(rows.rows, kSampleRows);
  const auto sampled = [&](Index i) { return (2 * i + 1) * rows.rows / (2 * count); };
  std::vector<double> row_scales(count), deviations(count), column;
  for (Index i = 0; i < count; ++i) row_scales[i] = row_scale(rows, sampled(i));
  for (Index j = 0; j < rows.cols; ++j) {
    const auto value = [&](Index i) {
      const double x = rows.with_row(sampled(i), [&](const auto* row) { return double{row[j]}; });
      return std::isfinite(x * row_scales[i]) ? x * row_scales[i] : 0;
    };
    column.clear();
    for (Index i = 0; i < count; ++i) column.push_back(value(i));
    centre_[j] = median(column);
    centre_size_ += std::abs(centre_[j]);
    for (Index i = 0; i < count; ++i) {
      deviations[i] = std::max(deviations[i], std::abs(value(i) - centre_[j]));
    }
  }
  std::erase(deviations, 0.0);
  if (const double typical = median(deviations); typical > 0) {
    const int exponent = std::ilogb(typical);
    scale_ = std::ldexp(1.0, -std::clamp(exponent, -kLargestScaleExponent, kLargestScaleExponent));
  }
  stretch_ = scale_ * norm_ratio(metric, fold_, rows.cols) * (1 + 3 * kFloatUnit + double_error_);
}

// Either relative distance is at least L / (2 |q| + L), with L the Manhattan distance and |q| the
// query's Manhattan norm. A sketch that may have been clamped says nothing of that norm.
double Sketcher::manhattan_radius(double relative_radius, double query_norm) const {
  const double share = (relative_radius + kDoubleUnderflow) * (1 + double_error_);
  if (!(share < 1) || query_norm >= simd::kSketchBound) return kInfinity;
  const double size = centre_size_ + (query_norm + kFloatUnderflow) / scale_;
  return 2 * size * (1 + 3 * kFloatUnit) * share / (1 - share);
}

double Sketcher::row_scale(const DenseRows& rows, Index i) const {
  if (metric_.kind() != Metric::Kind::cosine) return 1;
  return rows.with_row(i, [&]<class T>(const T* row) {
    const double squares = simd::routines<simd::RowMathTable, T>().dot(row, row, rows.cols);
    if (Metric::in_range(squares)) return 1 / std::sqrt(squares);
    double largest = 0, sum = 0;
    for (Index j = 0; j < rows.cols; ++j) largest = std::max<double>(largest, std::abs(row[j]));
    if (largest == 0) return 0.0;
    for (Index j = 0; j < rows.cols; ++j) sum += (row[j] / largest) * (row[j] / largest);
    return 1 / std::sqrt(sum) / largest;
  });
}

void Sketcher::sketch(const DenseRows& rows, Index i, float* out) const {
  const double factor = row_scale(rows, i);
  rows.with_row(i, [&](const auto* row) {
    metric_.routines_for(row).sketch(row, factor, centre_.data(), scale_, rows.cols, out);
  });
  if (factor < kInfinity) return;
  // The row is so short that the inverse of its length overflows.
  std::vector<double> longer(rows.cols);
  rows.copy_row(i, longer.data());
  for (double& value : longer) value = std::isfinite(value) ? value * 0x1p500 : 0;
  sketch(DenseRows(MatrixView<const double>{longer.data(), 1, rows.cols}), 0, out);
}

double Sketcher::norm(const float* sketch) const {
  const Index cols = std::ssize(centre_);
  if (fold_ == Fold::squared_distance) {
    return std::sqrt(simd::routines<simd::RowMathTable, float>().dot(sketch, sketch, cols));
  }
  double sum = 0;
  for (Index j = 0; j < cols; ++j) sum += std::abs(sketch[j]);
  return sum;
}

}  // namespace fastml::neighbors
