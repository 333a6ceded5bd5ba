// The vector routines behind trim/residuals.hpp.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

template <class T>
struct RowScan {
  // out[i] = y[i] - offset - (row i - centre) . weights, for `rows` contiguous rows.
  void (*residuals)(const T* x, const double* y, Index rows, Index cols, const double* centre,
                    const double* weights, double offset, double* out);
  // out[i] = the number of columns in which row i lies outside [low, high].
  void (*count_outside)(const T* x, Index rows, Index cols, const double* low, const double* high,
                        double* out);
};

struct RowScanTable : PerType<RowScan> {
  static const RowScanTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
