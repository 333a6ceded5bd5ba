// The distances that decide and that are reported: in double, and from the differences. Every
// search ends in these functions, which is why all searches agree to the last bit.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "neighbors/dense_rows.hpp"
#include "neighbors/routines.hpp"

namespace fastml::neighbors {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Metric {
 public:
  enum class Kind {
    euclidean,
    sqeuclidean,
    manhattan,
    chebyshev,
    minkowski,
    cosine,
    braycurtis,
    canberra
  };

  // `p` matters to Kind::minkowski only.
  Metric(Kind kind, double p)
      : kind_(kind),
        p_(kind == Kind::minkowski                    ? p
           : kind == Kind::manhattan || is_relative() ? 1
                                                      : 2),
        whole_p_(p_ <= kLargestWholePower && p_ == std::floor(p_) ? static_cast<int>(p_) : 0) {}

  Kind kind() const { return kind_; }
  // Whether absolute differences are divided by the sizes of the values.
  bool is_relative() const { return kind_ == Kind::braycurtis || kind_ == Kind::canberra; }
  double p() const { return p_; }
  const simd::NeighborTable& routines() const { return *routines_; }
  const simd::NeighborRoutines<float>& routines_for(const float*) const { return routines_->f32; }
  const simd::NeighborRoutines<double>& routines_for(const double*) const { return routines_->f64; }

  // |value|^p
  double power(double value) const {
    const double size = std::abs(value);
    if (whole_p_ == 2) return size * size;
    if (whole_p_ == 0) return std::pow(size, p_);
    double product = size;
    for (int factors = 1; factors < whole_p_; ++factors) product *= size;
    return product;
  }

  double distance(const double* query, const DenseRows& rows, Index i) const {
    return rows.with_row(i, [&](const auto* row) { return distance(query, row, rows.cols); });
  }

  // What the cosine needs of one row alone. A search that meets rows often keeps these.
  double squares(const DenseRows& rows, Index i) const {
    return rows.with_row(
        i, [&](const auto* row) { return routines_for(row).squares(row, rows.cols); });
  }

  // The same as distance(query, rows, i) for Kind::cosine.
  double cosine(const double* query, double query_squares, const DenseRows& rows, Index i,
                double row_squares) const {
    const double product = rows.with_row(
        i, [&](const auto* row) { return routines_for(row).dot(query, row, rows.cols); });
    const Products sums{product, query_squares, row_squares};
    return in_range(sums) ? cosine(sums) : distance(query, rows, i);
  }

  // each_pair(f) calls f(a, b) for all columns in which either row is not zero.
  template <class EachPair>
  double distance(const EachPair& each_pair) const {
    if (kind_ == Kind::cosine) return cosine(each_pair);
    if (kind_ == Kind::braycurtis) return braycurtis(each_pair);
    double sum = 0, largest = 0;
    each_pair([&](double a, double b) {
      sum += power(a - b);
      largest = std::max(largest, std::abs(a - b));
    });
    if (kind_ == Kind::chebyshev || largest == 0 || largest == kInfinity) return largest;
    if (kind_ == Kind::manhattan || kind_ == Kind::sqeuclidean) return sum;
    if (in_range(sum)) return root(sum);
    sum = 0;
    each_pair([&](double a, double b) { sum += power((a - b) / largest); });
    return largest * root(sum);
  }

  // Whether a sum of powers has lost nothing to underflow or overflow.
  static bool in_range(double sum) { return sum > 0x1p-960 && sum < kInfinity; }

 private:
  struct Products {
    double ab, aa, bb;
  };

  // Up to here, multiplying is faster than std::pow.
  static constexpr double kLargestWholePower = 16;

  double root(double sum) const { return p_ == 2 ? std::sqrt(sum) : std::pow(sum, 1 / p_); }

  static bool in_range(Products sums) {
    return in_range(sums.aa) && in_range(sums.bb) && in_range(sums.aa * sums.bb);
  }

  // Zeros are at 0 from each other. A sum that overflows is taken again at a smaller scale.
  template <class EachPair>
  static double braycurtis(const EachPair& each_pair) {
    double differences, sizes;
    for (const double scale : {1.0, 0x1p-64}) {
      differences = sizes = 0;
      each_pair([&](double a, double b) {
        differences += std::abs(a * scale - b * scale);
        sizes += std::abs(a * scale + b * scale);
      });
      if (differences + sizes < kInfinity) break;
    }
    return differences == 0 ? 0 : differences / sizes;
  }

  // With one root of the product, a row is at exactly 0 from itself.
  static double cosine(Products sums) {
    return std::clamp(1 - sums.ab / std::sqrt(sums.aa * sums.bb), 0.0, 2.0);
  }

  // A row of zeros has no direction, and is at 1 from every row.
  template <class EachPair>
  static double cosine(const EachPair& each_pair) {
    Products sums{};
    const auto add = [&](double a, double b) {
      sums = {sums.ab + a * b, sums.aa + a * a, sums.bb + b * b};
    };
    each_pair(add);
    if (in_range(sums)) return cosine(sums);
    double largest_a = 0, largest_b = 0;
    each_pair([&](double a, double b) {
      largest_a = std::max(largest_a, std::abs(a));
      largest_b = std::max(largest_b, std::abs(b));
    });
    if (largest_a == 0 || largest_b == 0) return 1;
    sums = {};
    each_pair([&](double a, double b) { add(a / largest_a, b / largest_b); });
    return cosine(sums);
  }

  template <class T>
  double distance(const double* query, const T* row, Index count) const {
    const simd::NeighborRoutines<T>& vector = routines_for(row);
    if (kind_ == Kind::euclidean) {
      const double sum = vector.squared_distance(query, row, count);
      if (in_range(sum)) return std::sqrt(sum);
      if (vector.chebyshev(query, row, count) == 0) return 0;
    } else if (kind_ == Kind::manhattan) {
      return vector.manhattan(query, row, count);
    } else if (kind_ == Kind::chebyshev) {
      return vector.chebyshev(query, row, count);
    } else if (kind_ == Kind::sqeuclidean) {
      return vector.squared_distance(query, row, count);
    } else if (kind_ == Kind::canberra) {
      return vector.canberra(query, row, count);
    } else if (kind_ == Kind::cosine) {
      const Products sums{vector.dot(query, row, count), routines_->f64.squares(query, count),
                          vector.squares(row, count)};
      if (in_range(sums)) return cosine(sums);
    }
    return distance([&](const auto& visit) {
      for (Index j = 0; j < count; ++j) visit(query[j], row[j]);
    });
  }

  Kind kind_;
  double p_;
  int whole_p_;
  const simd::NeighborTable* routines_ = &simd::routines<simd::NeighborTable>();
};

}  // namespace fastml::neighbors
