#include "linear/block_solve.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"
#include "simd/row_math.hpp"

namespace fastml::linear {

void solve_blocks(std::span<const MatrixView<const float>> factors, MatrixView<double> vectors) {
  const auto& math = simd::routines<simd::RowMathTable, float>();
  const Index size = vectors.cols;
  parallel_for(vectors.rows, threads_for(1.0 * vectors.rows * size * size), [&](Index item, int) {
    const MatrixView<const float> upper = factors[item];
    double* vector = vectors.row(item);
    double scale = 0;
    for (Index i = 0; i < size; ++i) {
      vector[i] /= upper(i, i);
      math.add_scaled(vector + i + 1, -vector[i], upper.row(i) + i + 1, size - i - 1);
      scale = std::max(scale, std::abs(vector[i]));
    }
    if (scale == 0) return;
    // Scaled down, so that it fits float32.
    Buffer<float> solution(size);
    for (Index i = size - 1; i >= 0; --i) {
      const double known = math.dot(upper.row(i) + i + 1, solution.data() + i + 1, size - i - 1);
      solution[i] = static_cast<float>((vector[i] / scale - known) / upper(i, i));
      vector[i] = scale * solution[i];
    }
  });
}

}  // namespace fastml::linear
