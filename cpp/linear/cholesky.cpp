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

Cholesky::Cholesky(std::span<const double> lower, Index size) {
  for (Index i = 0; i < size; ++i) append({&lower[i * size], &lower[i * size + i] + 1});
}

void Cholesky::append(std::vector<double> row) {
  check_cancelled();
  const auto dot = simd::routines<simd::RowMathTable, double>().dot;
  const Index last = std::ssize(rows_);
  for (Index j = 0; j < last; ++j) {
    row[j] = (row[j] - dot(row.data(), rows_[j].data(), j)) / rows_[j][j];
  }
  const double nudge = kNudge * row[last] + std::numeric_limits<double>::min();
  row[last] = std::sqrt(std::max(row[last] - dot(row.data(), row.data(), last), 0.0) + nudge);
  rows_.push_back(std::move(row));
}

void Cholesky::solve(std::span<double> vector) const {
  const auto& math = simd::routines<simd::RowMathTable, double>();
  const Index size = std::ssize(rows_);
  for (Index i = 0; i < size; ++i) {
    vector[i] = (vector[i] - math.dot(rows_[i].data(), vector.data(), i)) / rows_[i][i];
  }
  for (Index i = size - 1; i >= 0; --i) {
    vector[i] /= rows_[i][i];
    math.add_scaled(vector.data(), -vector[i], rows_[i].data(), i);
  }
}

// Later rows move up, and Givens rotations clear the entry that each then has above the diagonal.
void Cholesky::remove(Index index) {
  rows_.erase(rows_.begin() + index);
  const Index size = std::ssize(rows_);
  std::vector<double> cosines(size), sines(size);
  for (Index i = index; i < size; ++i) {
    std::vector<double>& row = rows_[i];
    double left = row[index];
    for (Index j = index; j < i; ++j) {
      const double right = row[j + 1];
      row[j] = cosines[j] * left + sines[j] * right;
      left = cosines[j] * right - sines[j] * left;
    }
    row[i] = std::hypot(left, row[i + 1]);
    cosines[i] = left / row[i];
    sines[i] = row[i + 1] / row[i];
    row.pop_back();
  }
}

}  // namespace fastml::linear
