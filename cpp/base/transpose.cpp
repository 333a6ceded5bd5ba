#include "base/transpose.hpp"

#include "base/parallel.hpp"
#include "simd/relayout.hpp"

namespace fastml {

template <class T>
void transpose(MatrixView<const T> from, MatrixView<T> to) {
  // A block and its copy stay in the second-level cache.
  constexpr Index kBlockRows = 256, kBlockValues = 1 << 14;
  if (from.rows == 0 || from.cols == 0) return;
  const auto copy = simd::routines<simd::RelayoutTable, T>().transpose;
  const Index height = std::min(from.rows, kBlockRows), width = kBlockValues / height / 16 * 16;
  const Index down = ceil_div(from.rows, height), across = ceil_div(from.cols, width);
  parallel_for(down * across, threads_for(1.0 * from.rows * from.cols), [&](Index item, int) {
    const Index i = item % down * height, j = item / down * width;
    copy(&from(i, j), from.stride, std::min(height, from.rows - i), std::min(width, from.cols - j),
         &to(j, i), to.stride);
  });
}

template void transpose(MatrixView<const float>, MatrixView<float>);
template void transpose(MatrixView<const double>, MatrixView<double>);

}  // namespace fastml
