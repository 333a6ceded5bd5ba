#pragma once

#include "base/matrix.hpp"
#include "pairwise/termwise/terms.hpp"

namespace fastml::pairwise {

// out(i, j) = the function of left's row i and right's row j, computed in double.
template <class T>
void write_termwise(simd::Terms terms, MatrixView<const T> left, MatrixView<const T> right,
                    MatrixView<T> out);

}  // namespace fastml::pairwise
