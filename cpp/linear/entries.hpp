// The same few operations on a dense row and on a sparse one.
#pragma once

#include "base/matrix.hpp"
#include "simd/row_math.hpp"

namespace fastml::linear {

// Calls visit(column, value) for each stored entry of row i.
template <class T, class Visit>
void for_entries(MatrixView<const T> x, Index i, const Visit& visit) {
  const T* row = x.row(i);
  for (Index j = 0; j < x.cols; ++j) visit(j, double{row[j]});
}

template <class T, class Visit>
void for_entries(CsrView<T> x, Index i, const Visit& visit) {
  const SparseRow<T> row = x.row(i);
  for (Index at = 0; at < row.size; ++at) visit(Index{row.columns[at]}, double{row.values[at]});
}

template <class Rows>
double row_dot(Rows x, Index i, const double* vector) {
  if constexpr (requires { x.stored(); }) {
    // Two sums hide the latency of an addition.
    const auto row = x.row(i);
    const auto term = [&](Index at) { return row.values[at] * vector[row.columns[at]]; };
    double even = 0, odd = 0;
    Index at = 0;
    for (; at + 2 <= row.size; at += 2) {
      even += term(at);
      odd += term(at + 1);
    }
    return (at < row.size ? even + term(at) : even) + odd;
  } else {
    return simd::routines<simd::RowMathTable, typename Rows::Value>().dot_doubles(x.row(i), vector,
                                                                                  x.cols);
  }
}

// vector += scale * row i
template <class Rows>
void add_row(Rows x, Index i, double scale, double* vector) {
  if constexpr (requires { x.stored(); }) {
    for_entries(x, i, [&](Index j, double value) { vector[j] += scale * value; });
  } else {
    simd::routines<simd::RowMathTable, typename Rows::Value>().add_scaled(vector, scale, x.row(i),
                                                                          x.cols);
  }
}

template <class Rows>
double entries_per_row(Rows x) {
  if constexpr (requires { x.stored(); }) {
    return x.stored() / (x.rows + 1.0);
  } else {
    return x.cols;
  }
}

}  // namespace fastml::linear
