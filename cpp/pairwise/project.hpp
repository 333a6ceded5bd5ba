#pragma once

#include <span>

#include "base/matrix.hpp"

namespace fastml::pairwise {

// out(i, j) = (row i - centre) . direction j, computed in Out. Centring first keeps the digits
// that would cancel far from the origin.
template <class T, class Out>
void project(MatrixView<const T> rows, std::span<const Out> centre,
             MatrixView<const Out> directions, MatrixView<Out> out);

}  // namespace fastml::pairwise
