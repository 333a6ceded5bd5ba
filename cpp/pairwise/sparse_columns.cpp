// Kernel columns of sparse rows. Each block of columns gets an inverted index.
#include <cmath>
#include <vector>

#include "pairwise/inverted_rows.hpp"
#include "pairwise/kernel_columns.hpp"

namespace fastml::pairwise {
namespace {

using Row = SparseRow<double>;

double squared_norm(Row row) {
  double sum = 0;
  for (Index at = 0; at < row.size; ++at) sum += row.values[at] * row.values[at];
  return sum;
}

// Folds step(result, a[k] - b[k]) over the features that either row has.
template <class Step>
double fold_differences(Row a, Row b, const Step& step) {
  double result = 0;
  Index i = 0, j = 0;
  while (i < a.size && j < b.size) {
    const bool in_a = a.columns[i] <= b.columns[j], in_b = b.columns[j] <= a.columns[i];
    result = step(result, a.values[i] * in_a - b.values[j] * in_b);
    i += in_a;
    j += in_b;
  }
  for (; i < a.size; ++i) result = step(result, a.values[i]);
  for (; j < b.size; ++j) result = step(result, b.values[j]);
  return result;
}

double direct_distance(Fold fold, Row a, Row b) {
  if (fold == Fold::squared_distance) {
    return fold_differences(
        a, b, [](double sum, double difference) { return sum + difference * difference; });
  }
  if (fold == Fold::manhattan) {
    return fold_differences(
        a, b, [](double sum, double difference) { return sum + std::abs(difference); });
  }
  return fold_differences(
      a, b, [](double top, double difference) { return std::max(top, std::abs(difference)); });
}

class SparseColumns final : public KernelColumns {
 public:
  SparseColumns(const KernelMatrix& matrix, Index block)
      : matrix_(matrix),
        block_(block),
        left_(std::get<CsrView<double>>(matrix.left)),
        right_(std::get<CsrView<double>>(matrix.right)),
        from_dots_(matrix.fold == Fold::dot || matrix.fold == Fold::squared_distance) {}

  void select(std::span<const Index> columns) override {
    columns_.assign(columns.begin(), columns.end());
    if (!from_dots_) return;
    const Index count = std::ssize(columns);
    blocks_.resize(ceil_div(count, block_));
    norms_.resize(count);
    const int threads = threads_for(10 * matrix_.entry_cost() * count);
    parallel_blocks(count, block_, threads, [&](Range part, int) {
      blocks_[part.begin / block_] = {right_, columns.subspan(part.begin, part.size())};
      for (Index j = part.begin; j < part.end; ++j) {
        norms_[j] = squared_norm(right_.row(columns[j]));
      }
    });
  }

  void prepare(std::span<const Index> indices, KernelRows& rows) const override {
    KernelColumns::prepare(indices, rows);
    rows.norms.clear();
    for (const Index i : indices) rows.norms.push_back(squared_norm(left_.row(i)));
  }

  void fill(const KernelRows& rows, Range part, Range range, MatrixView<double> out,
            TileScratch&) const override {
    for (Index i = 0; i < part.size(); ++i) {
      const Row row = left_.row(rows.indices[part.begin + i]);
      const auto direct = [&](Index j) {
        return direct_distance(matrix_.fold, row, right_.row(columns_[range.begin + j]));
      };
      if (from_dots_) {
        blocks_[range.begin / block_].dots(row, out.row(i));
      } else {
        for (Index j = 0; j < range.size(); ++j) out(i, j) = direct(j);
      }
      if (matrix_.fold == Fold::squared_distance) {
        dots_to_distances<double>(math_, std::span(out.row(i), range.size()),
                                  rows.norms[part.begin + i], &norms_[range.begin], direct);
      }
      math_.apply_link(matrix_.link, out.row(i), range.size());
    }
  }

 private:
  const simd::KernelMath& math_ = simd::routines<simd::KernelMath>();
  const KernelMatrix& matrix_;
  Index block_;
  CsrView<double> left_;
  CsrView<double> right_;
  bool from_dots_;
  std::vector<Index> columns_;
  std::vector<double> norms_;
  std::vector<InvertedRows> blocks_;
};

}  // namespace

std::unique_ptr<KernelColumns> make_sparse_columns(const KernelMatrix& matrix, Index block) {
  return std::make_unique<SparseColumns>(matrix, block);
}

}  // namespace fastml::pairwise
