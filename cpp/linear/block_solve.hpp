// Applies a block-diagonal preconditioner from Cholesky factors. Reading the factors is all of the
// cost, so they are float32 and the vectors are solved in parallel.
#pragma once

#include <span>

#include "base/matrix.hpp"

namespace fastml::linear {

// Multiplies row i of `vectors` by the inverse of U'U, where U is the upper triangle of factors[i].
void solve_blocks(std::span<const MatrixView<const float>> factors, MatrixView<double> vectors);

}  // namespace fastml::linear
