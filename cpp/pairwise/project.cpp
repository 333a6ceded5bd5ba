#include "pairwise/project.hpp"

#include "base/offsets.hpp"
#include "base/transpose.hpp"
#include "pairwise/dots.hpp"
#include "pairwise/packed_rows.hpp"

namespace fastml::pairwise {
namespace {

// A block of rows stays in the second-level cache, unless its rows are very long.
constexpr Index kBlockValues = 1 << 14;
constexpr Index kLeastBlockRows = 4 * simd::kTileRows;
// In Fortran order, shorter runs of a column would be slow to fetch.
constexpr Index kLeastColumnRun = 512;
// So few directions would leave most of a register tile empty.
constexpr Index kFewDirections = 2;
// So few rows do not repay packing the directions.
constexpr Index kFewRows = 4;

// Calls body(range, scratch) for blocks of a multiple of `least` rows. Returns whether it always
// answered true.
template <class Scratch, class T, class Body>
bool for_blocks(RowsOrColumns<T> x, Index n_directions, Index least, const Body& body) {
  const Index size =
      std::max<Index>(kBlockValues / (x.cols() + n_directions + 1) / least, 1) * least;
  const int threads = threads_for((0.5 + 0.1 * n_directions) * x.rows() * (x.cols() + 4));
  PerWorker<Scratch> scratch(threads);
  std::atomic<bool> all = true;
  parallel_blocks(x.rows(), size, threads, [&](Range block, int worker) {
    if (!body(block, scratch[worker])) all = false;
  });
  return all;
}

template <class T, class Out>
DotRoutines<T, Out> dot_routines() {
  const DotTable& table = simd::routines<DotTable>();
  if constexpr (std::is_same_v<Out, float>) {
    return table.in_float;
  } else if constexpr (std::is_same_v<T, float>) {
    return table.widened;
  } else {
    return table.in_double;
  }
}

template <class T, class Out>
bool by_dot_products(RowsOrColumns<T> x, std::span<const Out> centre,
                     MatrixView<const Out> directions, std::span<const double> offsets,
                     MatrixView<Out> out) {
  const auto dots =
      x.is_transposed ? dot_routines<T, Out>().by_columns : dot_routines<T, Out>().by_rows;
  const Index least = x.is_transposed ? kLeastColumnRun : kLeastBlockRows;
  return for_blocks<Buffer<Out>>(x, out.cols, least, [&](Range block, Buffer<Out>& scratch) {
    const MatrixView<Out> products = out.row_range(block);
    if (out.cols > 1) scratch.ensure(out.cols * block.size());
    const MatrixView<Out> by_direction{out.cols > 1 ? scratch.data() : products.data, out.cols,
                                       block.size()};
    for (Index k = 0; k < out.cols; ++k) {
      dots({x.is_transposed ? x.stored.data + block.begin : x.stored.row(block.begin), block.size(),
            x.cols(), x.stored.stride, centre.empty() ? nullptr : centre.data(), directions.row(k),
            by_direction.row(k)});
    }
    if (out.cols > 1) transpose<Out>(by_direction, products);
    return store_with_offsets<Out>(products, offsets, products);
  });
}

template <class T>
MatrixView<const T> in_row_order(RowsOrColumns<T> x, Range block, Buffer<T>& scratch) {
  if (!x.is_transposed) return x.stored.row_range(block);
  scratch.ensure(block.size() * x.cols());
  const MatrixView<T> copy{scratch.data(), block.size(), x.cols()};
  transpose(x.stored.col_range(block), copy);
  return copy;
}

// The rows are contiguous.
template <class T, class Out>
MatrixView<const Out> centred(MatrixView<const T> rows, std::span<const Out> centre,
                              Buffer<Out>& scratch) {
  if constexpr (std::is_same_v<T, Out>) {
    if (centre.empty()) return rows;
  }
  scratch.ensure(rows.rows * rows.cols);
  const MatrixView<Out> copy{scratch.data(), rows.rows, rows.cols};
  if (centre.empty()) std::copy_n(rows.data, rows.rows * rows.cols, copy.data);
  for (Index i = 0; i < rows.rows && !centre.empty(); ++i) {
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
  using Scratch = std::pair<Buffer<T>, Buffer<Out>>;
  return for_blocks<Scratch>(x, out.cols, kLeastBlockRows, [&](Range block, Scratch& scratch) {
    const auto rows = centred(in_row_order(x, block, scratch.first), centre, scratch.second);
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
