#include "pairwise/termwise/matrix.hpp"

#include "base/parallel.hpp"

namespace fastml::pairwise {
namespace {

using simd::kTermPanelRows;

// Enough rows to repay laying out the panels, which stay in the second-level cache.
constexpr Index kRowsPerItem = 64;
constexpr Index kValuesPerItem = 1 << 14;

template <class T>
void lay_out(MatrixView<const T> rows, double* panels) {
  for (Index j = 0; j < round_up(rows.rows, kTermPanelRows); ++j) {
    const T* row = rows.row(std::min(j, rows.rows - 1));
    double* lane = panels + (j - j % kTermPanelRows) * rows.cols + j % kTermPanelRows;
    for (Index k = 0; k < rows.cols; ++k) lane[k * kTermPanelRows] = row[k];
  }
}

}  // namespace

template <class T>
void write_termwise(simd::Terms terms, MatrixView<const T> left, MatrixView<const T> right,
                    MatrixView<T> out) {
  const auto fold = simd::routines<simd::TermTable>().fold;
  const Index depth = left.cols;
  const Index block = round_up(1 + kValuesPerItem / (depth + 1), kTermPanelRows);
  const Index col_blocks = ceil_div(out.cols, block);
  const int threads = threads_for(1.0 * out.rows * out.cols * (depth + 4));
  PerWorker<Buffer<double>> scratch(threads, (block + 1) * depth);
  parallel_for(ceil_div(out.rows, kRowsPerItem) * col_blocks, threads, [&](Index item, int worker) {
    const Index first_row = item / col_blocks * kRowsPerItem, first_col = item % col_blocks * block;
    const Index width = std::min(block, out.cols - first_col);
    double* const panels = scratch[worker].data();
    double* const row = panels + block * depth;
    lay_out(right.row_range({first_col, first_col + width}), panels);
    for (Index i = first_row; i < std::min(out.rows, first_row + kRowsPerItem); ++i) {
      check_cancelled();
      std::copy_n(left.row(i), depth, row);
      for (Index j = 0; j < width; j += kTermPanelRows) {
        double values[kTermPanelRows];
        fold(terms, row, panels + j * depth, depth, values);
        std::copy_n(values, std::min(kTermPanelRows, width - j), &out(i, first_col + j));
      }
    }
  });
}

template void write_termwise(simd::Terms, MatrixView<const float>, MatrixView<const float>,
                             MatrixView<float>);
template void write_termwise(simd::Terms, MatrixView<const double>, MatrixView<const double>,
                             MatrixView<double>);

}  // namespace fastml::pairwise
