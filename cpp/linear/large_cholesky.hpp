// Cholesky factors on all cores. Threaded LAPACK rounds differently for each number of threads, and
// its threads spin against ours.
#pragma once

#include <span>

#include "base/matrix.hpp"

namespace fastml::linear {

// Scales the rows and columns of a symmetric matrix, sets its diagonal to `diagonal`, and fills
// `upper` with the U for which that is U'U. Returns its 1-norm, or NaN if it is not definite.
template <class T>
double factorise_scaled(MatrixView<const double> matrix, std::span<const double> scales,
                        double diagonal, MatrixView<T> upper);

}  // namespace fastml::linear
