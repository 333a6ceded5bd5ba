#include "linear/block_solve.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"
#include "linear/triangular.hpp"

namespace fastml::linear {

void solve_blocks(std::span<const MatrixView<const float>> factors, MatrixView<double> vectors) {
  const Index size = vectors.cols;
  parallel_for(vectors.rows, threads_for(0.5 * vectors.rows * size * size), [&](Index item, int) {
    double* vector = vectors.row(item);
    double scale = 0;
    for (Index i = 0; i < size; ++i) scale = std::max(scale, std::abs(vector[i]));
    if (scale == 0) return;
    // Scaled down, so that it fits float32.
    Buffer<float> solution(size);
    for (Index i = 0; i < size; ++i) solution[i] = static_cast<float>(vector[i] / scale);
    simd::routines<TriangularTable>().solve(factors[item].data, factors[item].stride, size,
                                            solution.data());
    for (Index i = 0; i < size; ++i) vector[i] = scale * solution[i];
  });
}

}  // namespace fastml::linear
