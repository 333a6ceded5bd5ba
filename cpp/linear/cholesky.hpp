// Small positive definite systems, for kernels that cannot call LAPACK.
#pragma once

#include <span>
#include <vector>

#include "base/index.hpp"

namespace fastml::linear {

class Cholesky {
 public:
  // `lower` is a row-major square matrix, of which only the lower triangle is read. A singular
  // one is nudged, so that a solution goes far along its null space.
  Cholesky(std::vector<double> lower, Index size);

  void solve(std::span<double> vector) const;
  // Makes this the factor of the matrix without one row and column.
  void remove(Index index);

 private:
  double* row(Index i) { return &factor_[i * stride_]; }
  const double* row(Index i) const { return &factor_[i * stride_]; }

  std::vector<double> factor_;
  Index stride_;
  Index size_;
};

}  // namespace fastml::linear
