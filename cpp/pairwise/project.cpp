#include "pairwise/project.hpp"

#include "pairwise/packed_rows.hpp"

namespace fastml::pairwise {

template <class T, class Out>
void project(MatrixView<const T> rows, std::span<const Out> centre,
             MatrixView<const Out> directions, MatrixView<Out> out) {
  // Few enough that the centred rows stay in the second-level cache.
  constexpr Index kBlockRows = 8 * simd::kTileRows;
  const PackedRows<Out> packed(directions);
  const int threads = threads_for((1 + 0.1 * directions.rows) * rows.rows * rows.cols);
  PerWorker<Buffer<Out>> buffers(threads, std::min(kBlockRows, rows.rows) * rows.cols);
  parallel_blocks(rows.rows, kBlockRows, threads, [&](Range block, int worker) {
    const MatrixView<Out> centred{buffers[worker].data(), block.size(), rows.cols};
    for (Index i = 0; i < centred.rows; ++i) {
      std::transform(centre.begin(), centre.end(), rows.row(block.begin + i), centred.row(i),
                     [](Out origin, T value) { return value - origin; });
    }
    packed.fold(Fold::dot, centred, {0, directions.rows}, out.row_range(block));
  });
}

#define FASTML_INSTANTIATE(T, Out)                                                        \
  template void project(MatrixView<const T>, std::span<const Out>, MatrixView<const Out>, \
                        MatrixView<Out>);
FASTML_INSTANTIATE(float, float)
FASTML_INSTANTIATE(float, double)
FASTML_INSTANTIATE(double, double)

}  // namespace fastml::pairwise
