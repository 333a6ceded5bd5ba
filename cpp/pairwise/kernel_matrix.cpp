#include "pairwise/kernel_matrix.hpp"

#include <numeric>

#include "base/thread_limit.hpp"
#include "pairwise/kernel_columns.hpp"

namespace fastml::pairwise {
namespace {

// In units of one dense multiply-add.
constexpr double kLinkCost = 16;
constexpr double kListedValueCost = 3;
constexpr double kSparseValueCost = 8;

// Up to this depth, taking differences costs no more than correcting dot products does.
constexpr Index kMaxDirectDepth = 16;
// Any point amid the rows keeps their norms small, so a few rows will do.
constexpr Index kSurveyedRows = 32;

// A cheaper entry is computed twice in less time than it takes to copy across the diagonal.
constexpr double kMinMirroredCost = 64;
// Enough rows to repay laying out a block of columns.
constexpr Index kRowsPerItem = 16 * kQueryBlock;

Index row_count(const AnyRows& rows) {
  return std::visit([](const auto& view) { return view.rows; }, rows);
}

// The value that most of the sampled rows have in each column, if there is one (Boyer and Moore's
// vote), and otherwise their mean. Centring on it makes a scaled one-hot column mostly zero again.
template <class T>
std::vector<double> find_centre(MatrixView<const T> sample) {
  std::vector<double> centre(sample.cols);
  for (Index k = 0; k < sample.cols; ++k) {
    double sum = 0;
    T leader = 0;
    Index lead = 0, votes = 0;
    for (Index i = 0; i < sample.rows; ++i) {
      sum += sample(i, k);
      leader = lead == 0 ? sample(i, k) : leader;
      lead += sample(i, k) == leader ? 1 : -1;
    }
    for (Index i = 0; i < sample.rows; ++i) votes += sample(i, k) == leader;
    centre[k] = 2 * votes >= sample.rows ? leader : static_cast<T>(sum / sample.rows);
  }
  return centre;
}

template <class T>
void survey_rows(KernelMatrix& matrix, MatrixView<const T> rows) {
  const bool centred = matrix.fold == Fold::squared_distance;
  if (rows.rows == 0 || rows.cols <= kMaxDirectDepth || !(centred || matrix.fold == Fold::dot))
    return;
  const Index count = std::min(kSurveyedRows, rows.rows);
  const MatrixView<const T> sample{rows.data, count, rows.cols, rows.rows / count * rows.stride};
  if (centred) matrix.centre = find_centre(sample);
  Index nonzero = 0;
  for (Index i = 0; i < count; ++i) {
    for (Index k = 0; k < rows.cols; ++k)
      nonzero += sample(i, k) != (centred ? matrix.centre[k] : 0);
  }
  matrix.density = 1.0 * nonzero / (count * rows.cols);
}

void survey_rows(KernelMatrix&, const CsrView<double>&) {}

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

MatrixView<double> KernelReader::read(Range rows) {
  const ThreadLimit alone(1);
  columns_->prepare(consecutive(rows), rows_);
  return columns_->read(rows_, {0, rows.size()}, {0, width_}, scratch_);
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
  const Index col_blocks = ceil_div(out.cols, kReferenceBlock);
  const int threads = threads_for(matrix.entry_cost() * out.rows * out.cols / 4);
  const bool mirrored = matrix.symmetric && matrix.entry_cost() >= kMinMirroredCost;
  PerWorker<KernelReader> readers(threads, matrix);
  parallel_for(ceil_div(out.rows, kRowsPerItem) * col_blocks, threads, [&](Index item, int worker) {
    const Index col = item % col_blocks * kReferenceBlock;
    const Index first_row = item / col_blocks * kRowsPerItem;
    const Index end_row =
        std::min({out.rows, first_row + kRowsPerItem, mirrored ? col + kReferenceBlock : out.rows});
    if (first_row >= end_row) return;
    readers[worker].select({col, std::min(out.cols, col + kReferenceBlock)});
    for (Index row = first_row; row < end_row; row += kQueryBlock) {
      check_cancelled();
      const auto tile = readers[worker].read({row, std::min(end_row, row + kQueryBlock)});
      for (Index i = 0; i < tile.rows; ++i) std::copy_n(tile.row(i), tile.cols, &out(row + i, col));
      for (Index j = 0; mirrored && j < tile.cols; ++j) {
        for (Index i = 0; i < std::min(tile.rows, col - row); ++i)
          out(col + j, row + i) = tile(i, j);
      }
    }
  });
}

template void write_matrix(const KernelMatrix&, MatrixView<float>);
template void write_matrix(const KernelMatrix&, MatrixView<double>);

}  // namespace fastml::pairwise
