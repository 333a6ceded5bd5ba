// Views of arrays that someone else owns. Vectors are std::span.
#pragma once

#include <cstdint>
#include <type_traits>

#include "base/index.hpp"

namespace fastml {

// A row-major matrix whose rows start `stride` elements apart.
template <class T>
struct MatrixView {
  using Value = std::remove_const_t<T>;

  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index stride = cols;

  T* row(Index i) const { return data + i * stride; }
  T& operator()(Index i, Index j) const { return data[i * stride + j]; }
  MatrixView row_range(Range range) const { return {row(range.begin), range.size(), cols, stride}; }
  MatrixView col_range(Range range) const {
    return {data + range.begin, rows, range.size(), stride};
  }

  operator MatrixView<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, rows, cols, stride};
  }
};

template <class T>
struct SparseRow {
  const T* values;
  const std::int32_t* columns;
  Index size;
};

// Compressed sparse rows, with each row's columns ascending and distinct.
template <class T>
struct CsrView {
  using Value = T;

  const T* values = nullptr;
  const std::int32_t* columns = nullptr;
  const Index* row_starts = nullptr;
  Index rows = 0;
  Index cols = 0;

  SparseRow<T> row(Index i) const {
    return {values + row_starts[i], columns + row_starts[i], row_starts[i + 1] - row_starts[i]};
  }
  CsrView row_range(Range range) const {
    return {values, columns, row_starts + range.begin, range.size(), cols};
  }
  Index stored() const { return row_starts[rows] - row_starts[0]; }
};

}  // namespace fastml
