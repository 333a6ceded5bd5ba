#pragma once

#include <algorithm>
#include <span>

#include "base/matrix.hpp"
#include "simd/row_math.hpp"

namespace fastml {

// The last step of a linear map: out(i, j) = products(i, j) + offsets[j]. Both are contiguous, and
// may be the same. Returns whether all products are finite in Out; an offset need not be.
template <class P, class Out>
bool store_with_offsets(MatrixView<const P> products, std::span<const double> offsets,
                        MatrixView<Out> out) {
  const Index size = out.rows * out.cols;
  bool is_finite;
  if constexpr (std::is_same_v<P, Out>) {
    is_finite = simd::routines<simd::RowMathTable, Out>().all_finite(products.data, size);
  } else {
    std::copy_n(products.data, size, out.data);
    is_finite = simd::routines<simd::RowMathTable, Out>().all_finite(out.data, size);
  }
  if (out.cols == 1) {
    const double offset = offsets[0];
    for (Index i = 0; i < size; ++i) out.data[i] = static_cast<Out>(products.data[i] + offset);
    return is_finite;
  }
  for (Index i = 0; i < out.rows; ++i) {
    for (Index j = 0; j < out.cols; ++j) out(i, j) = static_cast<Out>(products(i, j) + offsets[j]);
  }
  return is_finite;
}

}  // namespace fastml
