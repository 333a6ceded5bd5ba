#pragma once

#include <algorithm>

#include "base/matrix.hpp"
#include "base/prefetch.hpp"

namespace fastml::neighbors {

// A contiguous matrix of float or of double. A search computes in double either way, so choosing
// at run time spares it one compiled copy for each pair of types.
class DenseRows {
 public:
  explicit DenseRows(MatrixView<const float> view)
      : rows(view.rows), cols(view.cols), data_(view.data), is_float32_(true) {}
  explicit DenseRows(MatrixView<const double> view)
      : rows(view.rows), cols(view.cols), data_(view.data), is_float32_(false) {}

  // Returns function(a typed pointer to row i).
  template <class Function>
  auto with_row(Index i, const Function& function) const {
    return is_float32_ ? function(static_cast<const float*>(data_) + i * cols)
                       : function(static_cast<const double*>(data_) + i * cols);
  }

  // Returns function(a typed view of all rows).
  template <class Function>
  auto with_view(const Function& function) const {
    return with_row(
        0, [&]<class T>(const T* data) { return function(MatrixView<const T>{data, rows, cols}); });
  }

  void copy_row(Index i, double* out) const {
    with_row(i, [&](const auto* row) { std::copy_n(row, cols, out); });
  }

  // Starts to load a row. The CPU follows a long one by itself.
  void prefetch(Index i) const {
    with_row(i, [&](const auto* row) {
      fastml::prefetch(row, std::min(cols * sizeof *row, kPrefetchBytes));
    });
  }

  Index rows;
  Index cols;

 private:
  static constexpr std::size_t kPrefetchBytes = 4096;

  const void* data_;
  bool is_float32_;
};

}  // namespace fastml::neighbors
