#include "trim/residuals.hpp"

#include <algorithm>

#include "base/buffer.hpp"
#include "base/parallel.hpp"
#include "simd/row_math.hpp"
#include "simd/tile.hpp"
#include "trim/row_scan.hpp"

namespace fastml::trim {
namespace {

// Enough values to repay handing a block to a thread.
constexpr Index kBlockValues = 1 << 16;
// The centred rows and their products stay in the first or second cache level.
constexpr Index kProductRows = 8 * simd::kTileRows;

template <class T, class Body>
void for_row_blocks(MatrixView<const T> x, const Body& body) {
  const Index block = ceil_div(kBlockValues, x.cols + 1);
  parallel_blocks(x.rows, block, threads_for(0.5 * x.rows * x.cols), body);
}

}  // namespace

template <class T>
void residuals(MatrixView<const T> x, std::span<const double> y, const CentredLine& line,
               bool squared, std::span<double> out) {
  const auto scan = simd::routines<simd::RowScanTable, T>().residuals;
  for_row_blocks(x, [&](Range range, int) {
    scan(x.row(range.begin), &y[range.begin], range.size(), x.cols, line.centre.data(),
         line.weights.data(), line.offset, &out[range.begin]);
    if (!squared) return;
    for (Index i = range.begin; i < range.end; ++i) out[i] *= out[i];
  });
}

template <class T>
void squared_lengths(MatrixView<const T> x, std::span<const double> centre,
                     MatrixView<const double> basis, std::span<double> out) {
  const auto& tile = simd::routines<simd::TileTable, double>();
  const auto dot = simd::routines<simd::RowMathTable, double>().dot;
  const Index width = round_up(basis.cols, tile.lanes);
  Buffer<double> padded(basis.rows * width, 0.0);
  for (Index k = 0; k < basis.rows; ++k) std::copy_n(basis.row(k), basis.cols, &padded[k * width]);

  const int threads = threads_for(0.25 * x.rows * x.cols * width);
  PerWorker<Buffer<double>> scratch(threads, kProductRows * (x.cols + width));
  parallel_blocks(x.rows, kProductRows, threads, [&](Range range, int worker) {
    double* products = scratch[worker].data();
    double* centred = products + kProductRows * width;
    for (Index i = 0; i < range.size(); ++i) {
      const T* row = x.row(range.begin + i);
      for (Index k = 0; k < x.cols; ++k) centred[i * x.cols + k] = row[k] - centre[k];
    }
    tile.dot({.rows = range.size(),
              .cols = width,
              .depth = x.cols,
              .a = centred,
              .a_row_stride = x.cols,
              .a_depth_stride = 1,
              .b = padded.data(),
              .b_panel_stride = tile.panel_width,
              .b_depth_stride = width,
              .out = products,
              .out_stride = width});
    for (Index i = 0; i < range.size(); ++i) {
      out[range.begin + i] = dot(products + i * width, products + i * width, width);
    }
  });
}

template <class T>
void count_outside(MatrixView<const T> x, std::span<const double> low, std::span<const double> high,
                   std::span<double> out) {
  const auto scan = simd::routines<simd::RowScanTable, T>().count_outside;
  for_row_blocks(x, [&](Range range, int) {
    scan(x.row(range.begin), range.size(), x.cols, low.data(), high.data(), &out[range.begin]);
  });
}

template void count_outside(MatrixView<const float>, std::span<const double>,
                            std::span<const double>, std::span<double>);
template void count_outside(MatrixView<const double>, std::span<const double>,
                            std::span<const double>, std::span<double>);
template void residuals(MatrixView<const float>, std::span<const double>, const CentredLine&, bool,
                        std::span<double>);
template void residuals(MatrixView<const double>, std::span<const double>, const CentredLine&, bool,
                        std::span<double>);
template void squared_lengths(MatrixView<const float>, std::span<const double>,
                              MatrixView<const double>, std::span<double>);
template void squared_lengths(MatrixView<const double>, std::span<const double>,
                              MatrixView<const double>, std::span<double>);

}  // namespace fastml::trim
