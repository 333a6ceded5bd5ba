#include "linear/cholesky.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parallel.hpp"
#include "simd/row_math.hpp"

namespace fastml::linear {
namespace {

// Just above the rounding error of a pivot, relative to its diagonal entry.
constexpr double kNudge = 1e-13;

}  // namespace

Cholesky::Cholesky(std::vector<double> lower, Index size)
    : factor_(std::move(lower)), stride_(size), size_(size) {
  const auto dot = simd::routines<simd::RowMathTable, double>().dot;
  for (Index i = 0; i < size; ++i) {
    check_cancelled();
    double* current = row(i);
    for (Index j = 0; j < i; ++j) current[j] = (current[j] - dot(current, row(j), j)) / row(j)[j];
    const double nudge = kNudge * current[i] + std::numeric_limits<double>::min();
    current[i] = std::sqrt(std::max(current[i] - dot(current, current, i), 0.0) + nudge);
  }
}

void Cholesky::solve(std::span<double> vector) const {
  const auto& math = simd::routines<simd::RowMathTable, double>();
  for (Index i = 0; i < size_; ++i) {
    vector[i] = (vector[i] - math.dot(row(i), vector.data(), i)) / row(i)[i];
  }
  for (Index i = size_ - 1; i >= 0; --i) {
    vector[i] /= row(i)[i];
    math.add_scaled(vector.data(), -vector[i], row(i), i);
  }
}

// Later rows move up, and Givens rotations clear the entry that each then has above the diagonal.
void Cholesky::remove(Index index) {
  --size_;
  std::vector<double> cosines(size_), sines(size_);
  for (Index i = index; i < size_; ++i) {
    double* current = row(i);
    std::copy_n(row(i + 1), i + 2, current);
    for (Index j = index; j < i; ++j) {
      const double left = current[j], right = current[j + 1];
      current[j] = cosines[j] * left + sines[j] * right;
      current[j + 1] = cosines[j] * right - sines[j] * left;
    }
    const double length = std::hypot(current[i], current[i + 1]);
    cosines[i] = current[i] / length;
    sines[i] = current[i + 1] / length;
    current[i] = length;
  }
}

}  // namespace fastml::linear
