#include "pairwise/kernel_matrix.hpp"

#include <cmath>
#include <numeric>

#include "base/thread_limit.hpp"
#include "base/transpose.hpp"
#include "pairwise/kernel_columns.hpp"
#include "pairwise/stored_rows.hpp"
#include "simd/row_math.hpp"

namespace fastml::pairwise {
namespace {

// In units of one dense multiply-add.
constexpr double kLinkCost = 16;
constexpr double kListedValueCost = 3;
constexpr double kSparseValueCost = 8;

// Up to this depth, taking differences costs no more than correcting dot products does.
constexpr Index kMaxDirectDepth = 16;
// Any point amid the rows keeps their norms small, so a few rows will do. They are a small share
// of all, since a pass over those may be the whole job.
constexpr Index kMostSurveyedRows = 32, kRowsPerSurveyedRow = 8;

// A cheaper entry is computed twice in less time than it takes to copy across the diagonal.
constexpr double kMinMirroredCost = 64;
// Enough rows to repay laying out a block of columns.
constexpr Index kRowsPerItem = 16 * kQueryBlock;

Index row_count(const AnyRows& rows) {
  return std::visit([](const auto& view) { return view.rows; }, rows);
}

// Centring on a column's most common value makes a scaled one-hot column mostly zero again.
template <class T>
void survey_rows(KernelMatrix& matrix, MatrixView<const T> rows) {
  const bool centred = matrix.fold == Fold::squared_distance;
  if (rows.rows == 0 || rows.cols <= kMaxDirectDepth || !(centred || matrix.fold == Fold::dot))
    return;
  const Index count = std::min(kMostSurveyedRows, ceil_div(rows.rows, kRowsPerSurveyedRow));
  matrix.centre.resize(centred ? rows.cols : 0);
  const Index nonzero = simd::routines<simd::StoredRowTable>().of<T, double>().survey(
      rows.data, rows.rows / count * rows.stride, count, rows.cols,
      centred ? matrix.centre.data() : nullptr);
  matrix.density = 1.0 * nonzero / (count * rows.cols);
}

void survey_rows(KernelMatrix&, const CsrView<double>&) {}

template <class T>
double squared_norm(MatrixView<const T> rows, Index i) {
  return simd::routines<simd::RowMathTable, T>().dot(rows.row(i), rows.row(i), rows.cols);
}

double squared_norm(const CsrView<double>& rows, Index i) {
  return squared_norm<double>({rows.row(i).values, 1, rows.row(i).size}, 0);
}

// Indexing a sparse row costs more than reading it, so the side with fewer rows is indexed. Each
// row is looked up once a block, so blocks are as wide as the first-level cache allows.
template <class T>
void write_sparse_matrix(KernelMatrix matrix, MatrixView<T> out) {
  constexpr Index kWidestBlock = 2048, kRowsPerTile = 16;
  const bool is_turned = 2 * out.rows < out.cols;
  if (is_turned) std::swap(matrix.left, matrix.right);
  const Index rows = matrix.rows(), cols = matrix.cols(), col_blocks = ceil_div(cols, kWidestBlock);
  if (cols == 0) return;
  const Index block = ceil_div(cols, col_blocks), row_blocks = ceil_div(rows, kRowsPerTile);
  const auto columns = make_sparse_columns(matrix, block);
  columns->select(consecutive({0, cols}));
  const int threads = threads_for(matrix.entry_cost() * rows * (cols + 8) / 4);
  PerWorker<KernelRows> prepared(threads);
  PerWorker<TileScratch> scratch(threads);
  // Long runs of rows keep threads from waiting for the same fresh pages.
  const Index item_rows = std::clamp<Index>(row_blocks / (4 * threads), 1, 16) * kRowsPerTile;
  parallel_blocks(rows, item_rows, threads, [&](Range item, int worker) {
    columns->prepare(consecutive(item), prepared[worker]);
    for (Index col = 0; col < cols; col += block) {
      check_cancelled();
      const Range range{col, std::min(cols, col + block)};
      if constexpr (std::is_same_v<T, double>) {
        if (!is_turned) {
          const MatrixView<double> tile{&out(item.begin, col), item.size(), range.size(),
                                        out.stride};
          columns->fill(prepared[worker], {0, item.size()}, range, tile, scratch[worker]);
          continue;
        }
      }
      const Index step = is_turned ? kRowsPerTile : 1;
      for (Index first = 0; first < item.size(); first += step) {
        const Range part{first, std::min(item.size(), first + step)};
        const auto tile = columns->read(prepared[worker], part, range, scratch[worker]);
        const Index row = item.begin + first;
        if (!is_turned) std::copy_n(tile.row(0), tile.cols, &out(row, col));
        for (Index j = 0; is_turned && j < tile.cols; ++j) {
          for (Index i = 0; i < tile.rows; ++i) out(col + j, row + i) = tile(i, j);
        }
      }
    }
  });
}

}  // namespace

void KernelMatrix::survey() {
  std::visit([&](const auto& view) { survey_rows(*this, view); }, left);
}

bool KernelMatrix::skips_zeros() const { return density * kListedValueCost < 1; }

Index KernelMatrix::rows() const { return row_count(left); }

Index KernelMatrix::cols() const { return row_count(right); }

double KernelMatrix::entry_cost() const {
  if (precomputed) return kLinkCost;
  if (const auto* sparse = std::get_if<CsrView<double>>(&left)) {
    return kLinkCost + kSparseValueCost * sparse->stored() / std::max<Index>(sparse->rows, 1);
  }
  const Index depth = std::visit([](const auto& view) { return view.cols; }, left);
  return kLinkCost + depth * std::min(1.0, density * kListedValueCost);
}

double KernelMatrix::largest_entry(std::span<const Index> indices) const {
  if (link.kind == LinkKind::decay || link.kind == LinkKind::tanh) return 1;
  if (precomputed || fold != Fold::dot) return INFINITY;
  double dot = 0;
  for (const Index i : indices) {
    dot = std::max(dot, std::visit([&](const auto& view) { return squared_norm(view, i); }, left));
  }
  if (link.kind != LinkKind::power) return dot;
  return std::pow(link.gamma * dot + std::abs(link.coef0), link.degree);
}

void KernelColumns::prepare(std::span<const Index> indices, KernelRows& rows) const {
  rows.indices.assign(indices.begin(), indices.end());
  const auto jumps = [](Index before, Index after) { return after != before + 1; };
  rows.are_consecutive = std::ranges::adjacent_find(indices, jumps) == indices.end();
}

MatrixView<double> KernelColumns::read(const KernelRows& rows, Range part, Range range,
                                       TileScratch& scratch) const {
  const Index stride = round_up(range.size(), simd::kPanelMultiple);
  scratch.values.ensure(part.size() * stride);
  const MatrixView<double> out{scratch.values.data(), part.size(), range.size(), stride};
  fill(rows, part, range, out, scratch);
  return out;
}

KernelReader::KernelReader(const KernelMatrix& matrix) : columns_(make_columns(matrix)) {}

void KernelReader::select(Range columns) {
  const ThreadLimit alone(1);
  columns_->select(consecutive(columns));
  width_ = columns.size();
}

MatrixView<double> KernelReader::read(Range rows, Index first) {
  const ThreadLimit alone(1);
  columns_->prepare(consecutive(rows), rows_);
  return columns_->read(rows_, {0, rows.size()}, {first, width_}, scratch_);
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
  const bool is_sparse = std::holds_alternative<CsrView<double>>(matrix.left);
  if (is_sparse && (matrix.fold == Fold::dot || matrix.fold == Fold::squared_distance)) {
    return write_sparse_matrix(matrix, out);
  }
  if (out.rows == 1 && out.cols > 1) {
    // Few rows cost less to lay out than many, and the entries are the same.
    KernelMatrix turned = matrix;
    std::swap(turned.left, turned.right);
    return write_matrix(turned, MatrixView<T>{out.data, out.cols, 1});
  }
  const int threads = threads_for(matrix.entry_cost() * out.rows * out.cols / 4);
  const bool mirrored = matrix.symmetric && matrix.entry_cost() >= kMinMirroredCost;
  PerWorker<KernelReader> readers(threads, matrix);
  // A small matrix of costly entries is cut into narrower blocks, so that all threads get some.
  const Index row_blocks = ceil_div(out.rows, kRowsPerItem);
  const Index width = std::min(
      kReferenceBlock, round_up(out.cols * row_blocks / (4 * threads) + 1, simd::kPanelMultiple));
  const Index col_blocks = ceil_div(out.cols, width);
  parallel_for(row_blocks * col_blocks, threads, [&](Index item, int worker) {
    // Above the diagonal, the last columns are the longest.
    const Index col = (col_blocks - 1 - item % col_blocks) * width;
    const Index first_row = item / col_blocks * kRowsPerItem;
    const Index end_row =
        std::min({out.rows, first_row + kRowsPerItem, mirrored ? col + width : out.rows});
    if (first_row >= end_row) return;
    const Index end_col = std::min(out.cols, col + width);
    readers[worker].select({col, end_col});
    for (Range rows{first_row, first_row}; rows.end < end_row;) {
      check_cancelled();
      // Short steps follow the diagonal closely.
      const bool meets_diagonal = mirrored && rows.end >= col;
      rows = {rows.end,
              std::min(end_row, rows.end + (meets_diagonal ? simd::kPanelMultiple : kQueryBlock))};
      if (mirrored && !meets_diagonal) rows.end = std::min(rows.end, col);
      const Index first = meets_diagonal ? rows.begin : col;
      const auto tile = readers[worker].read(rows, first - col);
      for (Index i = 0; i < tile.rows; ++i)
        std::copy_n(tile.row(i), tile.cols, &out(rows.begin + i, first));
      if (!mirrored) continue;
      const Range above{std::max(col, rows.end), end_col};
      const ThreadLimit alone(1);
      transpose<T>(out.row_range(rows).col_range(above), out.row_range(above).col_range(rows));
    }
  });
}

template void write_matrix(const KernelMatrix&, MatrixView<float>);
template void write_matrix(const KernelMatrix&, MatrixView<double>);

}  // namespace fastml::pairwise
