#pragma once

#include "base/matrix.hpp"

namespace fastml {

// to(j, i) = from(i, j)
template <class T>
void transpose(MatrixView<const T> from, MatrixView<T> to);

}  // namespace fastml
