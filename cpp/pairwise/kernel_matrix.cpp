#include "pairwise/kernel_matrix.hpp"

#include <numeric>

#include "pairwise/kernel_columns.hpp"

namespace fastml::pairwise {
namespace {

// In units of one dense multiply-add.
constexpr double kLinkCost = 16;
constexpr double kSparseValueCost = 4;

// Enough rows to repay laying out a block of columns.
constexpr Index kRowsPerItem = 16 * kQueryBlock;

Index row_count(const AnyRows& rows) {
  return std::visit([](const auto& view) { return view.rows; }, rows);
}

}  // namespace

Index KernelMatrix::rows() const { return row_count(left); }

Index KernelMatrix::cols() const { return row_count(right); }

double KernelMatrix::entry_cost() const {
  if (precomputed) return kLinkCost;
  if (const auto* sparse = std::get_if<CsrView<double>>(&left)) {
    return kLinkCost + kSparseValueCost * sparse->stored() / std::max<Index>(sparse->rows, 1);
  }
  return kLinkCost + std::visit([](const auto& view) { return view.cols; }, left);
}

MatrixView<double> KernelColumns::read(std::span<const Index> rows, Range range,
                                       TileScratch& scratch) const {
  const Index count = std::ssize(rows), stride = round_up(range.size(), simd::kPanelMultiple);
  scratch.values.ensure(count * stride);
  const MatrixView<double> out{scratch.values.data(), count, range.size(), stride};
  fill(rows, range, out, scratch);
  return out;
}

std::vector<Index> consecutive(Range range) {
  std::vector<Index> indices(range.size());
  std::iota(indices.begin(), indices.end(), range.begin);
  return indices;
}

std::unique_ptr<KernelColumns> make_columns(const KernelMatrix& matrix) {
  return std::holds_alternative<CsrView<double>>(matrix.left) ? make_sparse_columns(matrix)
                                                              : make_dense_columns(matrix);
}

template <class T>
void write_matrix(const KernelMatrix& matrix, MatrixView<T> out) {
  const Index col_blocks = ceil_div(out.cols, kReferenceBlock);
  const int threads = threads_for(matrix.entry_cost() * out.rows * out.cols / 4);
  PerWorker<TileScratch> scratch(threads);
  PerWorker<std::unique_ptr<KernelColumns>> columns(threads);
  parallel_for(ceil_div(out.rows, kRowsPerItem) * col_blocks, threads, [&](Index item, int worker) {
    const Index first_col = item % col_blocks * kReferenceBlock;
    const Index width = std::min(kReferenceBlock, out.cols - first_col);
    const Index first_row = item / col_blocks * kRowsPerItem;
    const Index end_row = std::min(out.rows, first_row + kRowsPerItem);
    if (!columns[worker]) columns[worker] = make_columns(matrix);
    columns[worker]->select(consecutive({first_col, first_col + width}));
    for (Index row = first_row; row < end_row; row += kQueryBlock) {
      check_cancelled();
      const auto rows = consecutive({row, std::min(end_row, row + kQueryBlock)});
      const MatrixView<double> tile = columns[worker]->read(rows, {0, width}, scratch[worker]);
      for (Index i = 0; i < tile.rows; ++i)
        std::copy_n(tile.row(i), width, &out(row + i, first_col));
    }
  });
}

template void write_matrix(const KernelMatrix&, MatrixView<float>);
template void write_matrix(const KernelMatrix&, MatrixView<double>);

}  // namespace fastml::pairwise
