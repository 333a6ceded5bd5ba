// Arithmetic on single contiguous rows. Sums are taken in double, whatever T is.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

template <class T>
struct RowMath {
  bool (*all_finite)(const T* values, Index count);
  double (*dot)(const T* a, const T* b, Index count);
  double (*dot_doubles)(const T* a, const double* b, Index count);
  double (*sum_of_sizes)(const T* values, Index count);
  // Taken from the differences, so it is accurate far from the origin.
  double (*squared_distance)(const T* a, const T* b, Index count);
  // sum += weight * row
  void (*add_scaled)(double* sum, double weight, const T* row, Index count);
  void (*exp)(T* values, Index count);
};

struct RowMathTable : PerType<RowMath> {
  static const RowMathTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
