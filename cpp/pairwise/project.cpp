#include "pairwise/project.hpp"

#include <vector>

#include "base/offsets.hpp"
#include "base/transpose.hpp"
#include "linear/one_score.hpp"
#include "pairwise/packed_rows.hpp"

namespace fastml::pairwise {
namespace {

// A block of rows stays in the second-level cache, unless its rows are very long.
constexpr Index kBlockValues = 1 << 14;
constexpr Index kLeastBlockRows = 4 * simd::kTileRows;
// So few directions would leave most of a register tile empty.
constexpr Index kFewDirections = 2;
// So few rows do not repay packing the directions.
constexpr Index kFewRows = 4;

// Calls body(rows, their range, scratch) for blocks in row-major order, until all are done.
// Returns whether it always answered true.
template <class Scratch, class T, class Body>
bool for_blocks(RowsOrColumns<T> x, Index n_directions, const Body& body) {
  const Index fitting = kBlockValues / std::max<Index>(x.cols() + n_directions, 1);
  const Index size = std::max<Index>(fitting / kLeastBlockRows, 1) * kLeastBlockRows;
  const int threads = threads_for((0.5 + 0.1 * n_directions) * x.rows() * (x.cols() + 4));
  PerWorker<Buffer<T>> copies(threads);
  PerWorker<Buffer<Scratch>> scratch(threads);
  std::atomic<bool> all = true;
  parallel_blocks(x.rows(), size, threads, [&](Range block, int worker) {
    MatrixView<const T> rows;
    if (x.is_transposed) {
      copies[worker].ensure(block.size() * x.cols());
      const MatrixView<T> copy{copies[worker].data(), block.size(), x.cols()};
      transpose(x.stored.col_range(block), copy);
      rows = copy;
    } else {
      rows = x.stored.row_range(block);
    }
    if (!body(rows, block, scratch[worker])) all = false;
  });
  return all;
}

template <class T>
const double* as_doubles(const T* values, Index count, std::vector<double>& copy) {
  if constexpr (std::is_same_v<T, double>) return values;
  copy.assign(values, values + count);
  return copy.data();
}

// One direction at a time, in double.
template <class T, class Out>
bool by_dot_products(RowsOrColumns<T> x, std::span<const Out> centre,
                     MatrixView<const Out> directions, std::span<const double> offsets,
                     MatrixView<Out> out) {
  const auto score = simd::routines<linear::OneScoreTable, T>().score;
  std::vector<double> origin(x.cols()), copy;
  std::ranges::copy(centre, origin.begin());
  const double* axes = as_doubles(directions.data, directions.rows * directions.cols, copy);
  return for_blocks<double>(
      x, out.cols, [&](MatrixView<const T> rows, Range block, Buffer<double>& scratch) {
        scratch.ensure(2 * rows.rows * out.cols);
        double* products = scratch.data();
        const Index ahead = x.is_transposed ? 0 : simd::kTileRows * rows.stride;
        for (Index k = 0; k < out.cols; ++k) {
          score({rows.data, rows.rows, rows.cols, rows.stride, origin.data(), ahead},
                axes + k * rows.cols, products + k * rows.rows);
        }
        if (out.cols > 1) {
          products += rows.rows * out.cols;
          transpose<double>({scratch.data(), out.cols, rows.rows}, {products, rows.rows, out.cols});
        }
        return store_with_offsets<double>({products, rows.rows, out.cols}, offsets,
                                          out.row_range(block));
      });
}

template <class T, class Out>
MatrixView<const Out> centred(MatrixView<const T> rows, std::span<const Out> centre,
                              Buffer<Out>& scratch) {
  if constexpr (std::is_same_v<T, Out>) {
    if (centre.empty()) return rows;
  }
  scratch.ensure(rows.rows * rows.cols);
  const MatrixView<Out> copy{scratch.data(), rows.rows, rows.cols};
  for (Index i = 0; i < rows.rows; ++i) {
    if (centre.empty()) std::copy_n(rows.row(i), rows.cols, copy.row(i));
    std::transform(centre.begin(), centre.end(), rows.row(i), copy.row(i),
                   [](Out origin, T value) { return value - origin; });
  }
  return copy;
}

// The microkernel gives the same bits whichever operand is packed.
template <class T, class Out>
bool by_tiles(RowsOrColumns<T> x, std::span<const Out> centre, MatrixView<const Out> directions,
              std::span<const double> offsets, MatrixView<Out> out) {
  const bool packs_rows = x.rows() <= kFewRows;
  const auto packed = packs_rows ? PackedRows<Out>() : PackedRows<Out>(directions);
  return for_blocks<Out>(
      x, out.cols, [&](MatrixView<const T> given, Range block, Buffer<Out>& scratch) {
        const MatrixView<const Out> rows = centred(given, centre, scratch);
        const MatrixView<Out> products = out.row_range(block);
        if (packs_rows) {
          Buffer<Out> swapped(out.cols * rows.rows);
          const MatrixView<Out> by_direction{swapped.data(), out.cols, rows.rows};
          PackedRows<Out>(rows).fold(Fold::dot, directions, {0, rows.rows}, by_direction);
          transpose<Out>(by_direction, products);
        } else {
          packed.fold(Fold::dot, rows, {0, out.cols}, products);
        }
        return store_with_offsets<Out>(products, offsets, products);
      });
}

}  // namespace

template <class T, class Out>
bool project(RowsOrColumns<T> x, std::span<const Out> centre, MatrixView<const Out> directions,
             std::span<const double> offsets, MatrixView<Out> out) {
  return directions.rows <= kFewDirections ? by_dot_products(x, centre, directions, offsets, out)
                                           : by_tiles(x, centre, directions, offsets, out);
}

#define FASTML_INSTANTIATE(T, Out)                                                     \
  template bool project(RowsOrColumns<T>, std::span<const Out>, MatrixView<const Out>, \
                        std::span<const double>, MatrixView<Out>);
FASTML_INSTANTIATE(float, float)
FASTML_INSTANTIATE(float, double)
FASTML_INSTANTIATE(double, double)

}  // namespace fastml::pairwise
