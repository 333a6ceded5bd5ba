#pragma once

#include <span>

#include "base/matrix.hpp"

namespace fastml::pairwise {

// Dense rows in either memory order.
template <class T>
struct RowsOrColumns {
  MatrixView<const T> stored;
  bool is_transposed;

  Index rows() const { return is_transposed ? stored.cols : stored.rows; }
  Index cols() const { return is_transposed ? stored.rows : stored.cols; }
};

// out(i, j) = (row i - centre) . direction j + offsets[j]. Centring first keeps the digits that
// would cancel far from the origin; `centre` may be empty. A row's bits depend neither on the other
// rows nor on the memory order. Returns whether every product is finite.
template <class T, class Out>
bool project(RowsOrColumns<T> x, std::span<const Out> centre, MatrixView<const Out> directions,
             std::span<const double> offsets, MatrixView<Out> out);

}  // namespace fastml::pairwise
