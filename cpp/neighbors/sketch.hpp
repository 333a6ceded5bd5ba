// Float copies of rows, from which most rows can be ruled out without their distance.
//
// The sketch of x is z = float(clamp((x - centre) * scale)), with x of unit length for the cosine.
// Clamping moves no two rows apart, and rounding moves z by at most u |z|, with u = 2^-24. A row
// within r of a query q has |z| <= |z_q| + r * scale, up to rounding, so
//
//   |z - z_q| <= r * scale * (1 + 2u) + 3u |z_q|.
//
// The slack depends on the query alone: an outlier among the rows does not loosen the screen.
#pragma once

#include <vector>

#include "neighbors/metric.hpp"
#include "pairwise/packed_rows.hpp"

namespace fastml::neighbors {

inline constexpr double kFloatUnit = 0x1p-24;
// More than a sum of floats can lose to underflow.
inline constexpr double kFloatUnderflow = 0x1p-90;

// Bounds the relative error of a float sum of products, with a few roundings to spare.
inline double float_sum_error(Index terms) { return std::expm1((terms + 8.0) * kFloatUnit); }

// A float that is at least `value`.
inline float float_above(double value) {
  return static_cast<float>(value + std::abs(value) * 2 * kFloatUnit + kFloatUnderflow);
}

class Sketcher {
 public:
  Sketcher(const DenseRows& rows, const Metric& metric);

  // The norm in which sketches are compared. It is never Fold::dot.
  pairwise::Fold fold() const { return fold_; }

  double scale() const { return scale_; }

  // What a row is multiplied by before it is centred.
  double row_scale(const DenseRows& rows, Index i) const;
  void sketch(const DenseRows& rows, Index i, float* out) const;
  // At least the norm of a sketch.
  double norm(const float* sketch) const;

  // How far a sketch can lie from the query's, whose norm is given, if its row is within `radius`.
  double reach(double radius, double query_norm) const {
    if (metric_.kind() == Metric::Kind::cosine) {
      radius = std::sqrt(2 * (radius + double_error_));
    } else if (metric_.kind() == Metric::Kind::sqeuclidean) {
      radius = std::sqrt(radius + kDoubleUnderflow);
    } else if (metric_.is_relative()) {
      radius = manhattan_radius(radius, query_norm);
    }
    return (radius + kDoubleUnderflow) * stretch_ + 3 * kFloatUnit * query_norm + kFloatUnderflow;
  }

  // The most that fold() can compute for sketches within `reach`.
  float fold_limit(double reach) const {
    const double exact = fold_ == pairwise::Fold::squared_distance ? reach * reach : reach;
    return float_above(exact * (1 + fold_error_));
  }

 private:
  static constexpr double kDoubleUnderflow = 0x1p-1000;

  double manhattan_radius(double relative_radius, double query_norm) const;

  Metric metric_;
  pairwise::Fold fold_;
  std::vector<double> centre_;
  double centre_size_ = 0;
  double scale_ = 1;
  // From a distance to a reach: the scale, rounding, and the ratio of the two norms.
  double stretch_;
  double double_error_;
  double fold_error_;
};

}  // namespace fastml::neighbors
