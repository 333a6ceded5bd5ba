#pragma once

#include <algorithm>
#include <functional>

#include "base/matrix.hpp"

namespace fastml::tree {

// A dense matrix laid out by rows or, as a frame is, by columns. Trees read either where it stands.
template <class T>
struct DenseView {
  using Value = T;

  const T* data;
  Index rows, cols;
  Index row_step, column_step;

  T operator()(Index i, Index j) const { return data[i * row_step + j * column_step]; }
  DenseView row_range(Range range) const {
    return {data + range.begin * row_step, range.size(), cols, row_step, column_step};
  }
};

// Reads single cells of any matrix, for code that reads too few to be compiled for each kind.
using CellReader = std::function<double(Index row, Index column)>;

template <class T>
CellReader cell_reader(DenseView<T> matrix) {
  return [matrix](Index row, Index column) { return matrix(row, column); };
}

template <class T>
double cell_of(SparseRow<T> row, Index column) {
  const Index at = std::lower_bound(row.columns, row.columns + row.size, column) - row.columns;
  return at < row.size && row.columns[at] == column ? row.values[at] : 0;
}

template <class T>
CellReader cell_reader(CsrView<T> matrix) {
  return [matrix](Index row, Index column) { return cell_of(matrix.row(row), column); };
}

}  // namespace fastml::tree
