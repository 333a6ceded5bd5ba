#pragma once

#include <cmath>

#include "neighbors/sketch.hpp"
#include "simd/row_math.hpp"

namespace fastml::neighbors {

// Shortens sketches to their coordinates on a few directions. Dropping the others can only bring
// two rows closer, so the short sketches still bound a Euclidean distance from below.
class Projection {
 public:
  explicit Projection(MatrixView<const float> basis)
      : basis_(basis), error_(float_sum_error(basis.cols) * std::sqrt(1.0 * basis.rows)) {
    // Gershgorin's bound on the norm of the basis, which is thus not trusted to be orthonormal.
    const auto dot = simd::routines<simd::RowMathTable, float>().dot;
    std::vector<double> sums(basis.rows);
    parallel_for(basis.rows, threads_for(1.0 * basis.rows * basis.rows * basis.cols),
                 [&](Index i, int) {
                   for (Index j = 0; j < basis.rows; ++j) {
                     sums[i] += std::abs(dot(basis.row(i), basis.row(j), basis.cols));
                   }
                 });
    for (const double sum : sums) norm_ = std::max(norm_, std::sqrt(sum) * (1 + kFloatUnit));
  }

  // 0 stands for no projection.
  Index size() const { return basis_.rows(); }

  void apply(MatrixView<const float> sketches, MatrixView<float> out) const {
    basis_.fold(pairwise::Fold::dot, sketches, {0, size()}, out);
  }

  // How far apart the computed projections of two sketches within `reach` can be.
  double reach(double reach, double query_norm) const {
    return norm_ * (reach + error_ * (2 * query_norm + reach)) + kFloatUnderflow;
  }

 private:
  pairwise::PackedRows<float> basis_;
  double error_;
  double norm_ = 0;
};

}  // namespace fastml::neighbors
