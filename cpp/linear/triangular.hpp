// Solves with a Cholesky factor in float32, which is exact enough for a preconditioner.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::linear {

struct TriangularTable {
  // vector = (U'U)^-1 vector
  void (*solve)(const float* upper, Index stride, Index size, float* vector);

  static const TriangularTable baseline, avx2, avx512;
};

}  // namespace fastml::linear
