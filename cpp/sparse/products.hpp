// Products of sparse rows with dense matrices. The columns of a row may come in any order and more
// than once. They are checked as they are read, which spares a pass over them.
#pragma once

#include <span>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "sparse/entries.hpp"

namespace fastml::sparse {

// out = x * factors + offsets. Returns whether every product is finite.
template <class T, class Out>
bool times(CsrView<T> x, Factors<Out> factors, std::span<const double> offsets,
           MatrixView<Out> out);

// x' * factors, row by row.
template <class T>
Buffer<double> transposed_times(CsrView<T> x, MatrixView<const double> factors);

}  // namespace fastml::sparse
