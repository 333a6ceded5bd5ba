// Functions of two dense rows that add up one term for each column, and that no dot product gives.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

enum class Terms {
  // The sum of (x - y)^2 / (x + y), for values that are not negative.
  chi2,
  // The share of the columns that differ.
  hamming,
  // That share among the columns in which either row is not zero.
  jaccard,
  // The squared distance over the columns without NaN, scaled up to all. NaN if there is none.
  nan_squared_distance
};

// A panel holds this many rows, column by column.
inline constexpr Index kTermPanelRows = 16;

struct TermTable {
  // Writes the function of `row` with each row of the panel.
  void (*fold)(Terms terms, const double* row, const double* panel, Index depth, double* out);

  static const TermTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
