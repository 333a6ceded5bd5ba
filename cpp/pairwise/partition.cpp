#include "pairwise/partition.hpp"

#include <span>

#include "base/parallel.hpp"

namespace fastml::pairwise {
namespace {

constexpr Index kSampleRows = 24;
// One thread finishes a cell of up to this many rows alone: they stay in its cache, and the
// threads meet only a few times.
constexpr Index kRowsPerItem = 8192;

template <class T>
class Splitter {
 public:
  // Row i counts as rows.row(i) * row_scales[i], if those are given.
  Splitter(MatrixView<const T> rows, const double* row_scales)
      : rows_(rows), row_scales_(row_scales), moments_(3 * rows.cols) {}

  // Reorders the rows, stably, and returns the size of the first half.
  Index split(std::span<Index> order, Index* spare) {
    const Index size = std::ssize(order);
    // A sample may miss the few rows that differ; the second attempt sees all.
    for (const Index step : {std::max<Index>(1, size / kSampleRows), Index{1}}) {
      const Cut cut = choose_cut(order, step);
      if (!(cut.spread > 0)) continue;
      const Index left = apply(cut, order, spare);
      if (0 < left && left < size) return left;
    }
    return size / 2;
  }

 private:
  struct Cut {
    Index column;
    double origin;
    double offset;
    double spread;
  };

  double row_scale(Index i) const { return row_scales_ ? row_scales_[i] : 1; }

  Cut choose_cut(std::span<const Index> order, Index step) {
    const Index cols = rows_.cols;
    double* __restrict origin = moments_.data();
    double* __restrict sums = origin + cols;
    double* __restrict squares = sums + cols;
    for (Index j = 0; j < cols; ++j) {
      origin[j] = rows_(order[0], j) * row_scale(order[0]);
      sums[j] = squares[j] = 0;
    }
    double count = 1;
    for (Index at = step; at < std::ssize(order); at += step, ++count) {
      const T* row = rows_.row(order[at]);
      const double scale = row_scale(order[at]);
      for (Index j = 0; j < cols; ++j) {
        const double deviation = row[j] * scale - origin[j];
        sums[j] += deviation;
        squares[j] += deviation * deviation;
      }
    }
    Cut best{0, 0, 0, 0};
    const double share = 1 / count;
    for (Index j = 0; j < cols; ++j) {
      const double mean = sums[j] * share, spread = squares[j] - sums[j] * mean;
      if (spread > best.spread) best = {j, origin[j], mean, spread};
    }
    return best;
  }

  Index apply(Cut cut, std::span<Index> order, Index* spare) const {
    const T* column = rows_.data + cut.column;
    const Index stride = rows_.stride;
    Index left = 0, right = 0;
    for (const Index i : order) {
      const bool below = column[i * stride] * row_scale(i) - cut.origin < cut.offset;
      order[left] = spare[right] = i;
      left += below;
      right += !below;
    }
    std::copy_n(spare, right, order.data() + left);
    return left;
  }

  MatrixView<const T> rows_;
  const double* row_scales_;
  Buffer<double> moments_;
};

// Splits a large cell once, and a small one down to its leaves. The cell itself comes first.
template <class T>
std::vector<Cell> grow(Range top, Index leaf_rows, Splitter<T>& splitter, Buffer<Index>& order,
                       Buffer<Index>& spare) {
  std::vector<Cell> cells{{top}};
  for (std::size_t at = 0; at < cells.size(); ++at) {
    const Range span = cells[at].span;
    if (span.size() <= leaf_rows) continue;
    const Index left =
        splitter.split(std::span(&order[span.begin], span.size()), &spare[span.begin]);
    cells[at].left = std::ssize(cells);
    cells.push_back({{span.begin, span.begin + left}});
    cells.push_back({{span.begin + left, span.end}});
    if (top.size() > kRowsPerItem) break;
  }
  return cells;
}

}  // namespace

template <class T>
Partition partition_rows(MatrixView<const T> rows, Buffer<Index> chosen, Index leaf_rows,
                         const double* row_scales) {
  const Index count = chosen.size();
  Partition result{std::move(chosen), {Cell{{0, count}}}};
  Buffer<Index> spare(count);
  const int threads = threads_for(10.0 * count);
  PerWorker<Splitter<T>> splitters(threads, rows, row_scales);

  // Each round replaces some cells by the subtrees that were grown from them.
  auto& cells = result.cells;
  for (std::vector<Index> open{0}; !open.empty();) {
    std::vector<std::vector<Cell>> subtrees(open.size());
    parallel_for(std::ssize(open), threads, [&](Index item, int worker) {
      subtrees[item] =
          grow(cells[open[item]].span, leaf_rows, splitters[worker], result.order, spare);
    });
    const std::vector<Index> tops = std::exchange(open, {});
    for (std::size_t item = 0; item < tops.size(); ++item) {
      std::vector<Cell>& subtree = subtrees[item];
      const Index shift = std::ssize(cells) - 1;
      for (Cell& cell : subtree) cell.left += cell.left ? shift : 0;
      cells[tops[item]] = subtree[0];
      cells.insert(cells.end(), subtree.begin() + 1, subtree.end());
      if (subtree[0].left && subtree[0].span.size() > kRowsPerItem) {
        open.insert(open.end(), {shift + 1, shift + 2});
      }
    }
  }
  return result;
}

template Partition partition_rows(MatrixView<const float>, Buffer<Index>, Index, const double*);
template Partition partition_rows(MatrixView<const double>, Buffer<Index>, Index, const double*);

}  // namespace fastml::pairwise
