// Small positive definite systems, for kernels that cannot call LAPACK.
#pragma once

#include <span>
#include <vector>

#include "base/index.hpp"

namespace fastml::linear {

class Cholesky {
 public:
  Cholesky() = default;
  // `lower` is a row-major square matrix, of which only the lower triangle is read.
  Cholesky(std::span<const double> lower, Index size);

  void solve(std::span<double> vector) const;
  // Gives the matrix one more row and column; `row` ends on the diagonal. If that makes it
  // singular it is nudged, so that a solution goes far along its null space.
  void append(std::vector<double> row);
  // Makes this the factor of the matrix without one row and column.
  void remove(Index index);

 private:
  // Each ends on the diagonal.
  std::vector<std::vector<double>> rows_;
};

}  // namespace fastml::linear
