#include "neighbors/partition.hpp"

#include <numeric>
#include <span>

namespace fastml::neighbors {
namespace {

constexpr Index kSampleRows = 24;
// Small cells are handed to the threads in batches of about this many rows.
constexpr Index kRowsPerItem = 2048;

template <class T>
class Splitter {
 public:
  // Row i counts as rows.row(i) * row_scales[i], if those are given.
  Splitter(MatrixView<const T> rows, const double* row_scales)
      : rows_(rows), row_scales_(row_scales), moments_(3 * rows.cols) {}

  // Reorders the rows, stably, and returns the size of the first half: 0 if all rows are equal.
  Index split(std::span<Index> order, Index* spare) {
    const Index size = std::ssize(order);
    // A sample may miss the few rows that differ; the second attempt sees all.
    for (const Index step : {std::max<Index>(1, size / kSampleRows), Index{1}}) {
      const Cut cut = choose_cut(order, step);
      if (!(cut.spread > 0)) continue;
      const Index left = apply(cut, order, spare);
      if (0 < left && left < size) return left;
    }
    const auto equals_first = [&](Index i) {
      return std::equal(rows_.row(i), rows_.row(i) + rows_.cols, rows_.row(order[0]));
    };
    return std::ranges::all_of(order, equals_first) ? 0 : size / 2;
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

template <class T>
Partition partition(MatrixView<const T> rows, const double* row_scales, Index leaf_rows) {
  Partition result{Buffer<Index>(rows.rows), {Cell{{0, rows.rows}}}};
  std::iota(result.order.begin(), result.order.end(), Index{0});
  Buffer<Index> spare(rows.rows);
  const int threads = threads_for(10.0 * rows.rows);
  PerWorker<Splitter<T>> splitters(threads, rows, row_scales);

  auto& cells = result.cells;
  std::vector<Index> left_sizes;
  for (Range level{0, 1}; level.size() > 0; level = {level.end, std::ssize(cells)}) {
    left_sizes.assign(level.size(), 0);
    const Index batch = ceil_div(level.size() * kRowsPerItem, rows.rows);
    parallel_blocks(level.size(), batch, threads, [&](Range range, int worker) {
      for (Index at = range.begin; at < range.end; ++at) {
        Cell& cell = cells[level.begin + at];
        if (cell.span.size() <= leaf_rows) continue;
        const std::span<Index> order(&result.order[cell.span.begin], cell.span.size());
        left_sizes[at] = splitters[worker].split(order, &spare[cell.span.begin]);
        cell.repeated = left_sizes[at] == 0;
      }
    });
    for (Index at = 0; at < level.size(); ++at) {
      if (left_sizes[at] == 0) continue;
      const Range span = cells[level.begin + at].span;
      cells[level.begin + at].left = std::ssize(cells);
      cells.push_back({{span.begin, span.begin + left_sizes[at]}});
      cells.push_back({{span.begin + left_sizes[at], span.end}});
    }
  }
  return result;
}

}  // namespace

Partition partition_rows(const DenseRows& rows, const Metric& metric, const Sketcher& sketcher,
                         Index leaf_rows) {
  Buffer<double> row_scales;
  if (metric.kind() == Metric::Kind::cosine) {
    row_scales.ensure(rows.rows);
    const int threads = threads_for(1.0 * rows.rows * rows.cols);
    parallel_blocks(rows.rows, kRowsPerItem, threads, [&](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i) row_scales[i] = sketcher.row_scale(rows, i);
    });
  }
  return rows.with_row(0, [&]<class T>(const T* data) {
    return partition(MatrixView<const T>{data, rows.rows, rows.cols}, row_scales.data(), leaf_rows);
  });
}

}  // namespace fastml::neighbors
