#include "bayes/bayes.hpp"

#include <algorithm>
#include <utility>

#include "base/buffer.hpp"
#include "base/parallel.hpp"
#include "bayes/gaussian_rows.hpp"
#include "simd/row_math.hpp"

namespace fastml::bayes {
namespace {

// A part reads at least this many cells, and this many per cell of its summary, so that making
// and merging summaries is a small share of the work.
constexpr double kCellsPerPart = 1 << 17;
constexpr double kCellsPerSummaryCell = 48;
// Rows between checks for Ctrl-C.
constexpr Index kPollRows = 1024;
// Cells that stay in the first-level cache while every class is compared with them.
constexpr Index kCachedCells = 2048;
// A unit of prediction, in such cached groups.
constexpr Index kGroupsPerItem = 16;
// Rows whose categories are looked up together.
constexpr Index kLookupRows = 256;
// A power of two.
constexpr Index kKeptCategories = 32;

Index rows_per_part(double cells_per_row, Index summary_cells) {
  const double cells = std::max(kCellsPerPart, kCellsPerSummaryCell * summary_cells);
  return 1 + static_cast<Index>(cells / std::max(1.0, cells_per_row));
}

// Chan, Golub and LeVeque (1979).
void merge_moments(ClassMoments& left, const ClassMoments& right) {
  for (std::size_t at = 0; at < left.means.size(); ++at) {
    if (right.weights[at] == 0) continue;
    const double share = right.weights[at] / (left.weights[at] + right.weights[at]);
    const double deviation = right.means[at] - left.means[at];
    left.means[at] += share * deviation;
    left.squares[at] += right.squares[at] + left.weights[at] * share * deviation * deviation;
    left.weights[at] += right.weights[at];
  }
}

template <class T>
double stored_cells(MatrixView<const T> rows) {
  return static_cast<double>(rows.rows) * rows.cols;
}

template <class T>
double stored_cells(const CsrView<T>& rows) {
  return rows.stored();
}

template <class T>
void add_to(double* sums, MatrixView<const T> rows, Index i, double weight,
            std::optional<double> threshold) {
  const T* row = rows.row(i);
  if (!threshold) {
    return simd::routines<simd::RowMathTable, T>().add_scaled(sums, weight, row, rows.cols);
  }
  const T limit = static_cast<T>(*threshold);
  for (Index j = 0; j < rows.cols; ++j) sums[j] += weight * (row[j] > limit);
}

template <class T>
void add_to(double* sums, const CsrView<T>& rows, Index i, double weight,
            std::optional<double> threshold) {
  const SparseRow<T> row = rows.row(i);
  const T limit = static_cast<T>(threshold.value_or(0));
  for (Index at = 0; at < row.size; ++at) {
    sums[row.columns[at]] += weight * (threshold ? T(row.values[at] > limit) : row.values[at]);
  }
}

}  // namespace

template <class T>
ClassMoments class_moments(MatrixView<const T> rows, const Labels& labels, bool skip_missing) {
  const auto& routines = simd::routines<simd::GaussianRowsTable, T>();
  const Index cols = rows.cols, cells = labels.classes * cols;
  const auto summarise = [&](Range range, int) {
    const std::vector<double> zeros(cells);
    ClassMoments part{zeros, zeros, zeros};
    for (Index i = range.begin; i < range.end; ++i) {
      if (i % kPollRows == 0) check_cancelled();
      const double weight = labels.weight(i);
      if (weight == 0) continue;
      const Index first = labels.codes[i] * cols;
      double *seen = &part.weights[first], *means = &part.means[first];
      if (skip_missing) {
        routines.add_row_with_missing(rows.row(i), cols, weight, seen, means, &part.squares[first]);
      } else {
        routines.add_row(rows.row(i), cols, weight, *seen, means, &part.squares[first]);
        *seen += weight;
      }
    }
    for (Index first = 0; !skip_missing && first < cells; first += cols) {
      std::fill_n(&part.weights[first], cols, double{part.weights[first]});
    }
    return part;
  };
  return parallel_sum(rows.rows, rows_per_part(cols, cells), threads_for(4 * stored_cells(rows)),
                      summarise, merge_moments);
}

template <class Rows>
std::vector<double> class_sums(const Rows& rows, const Labels& labels,
                               std::optional<double> threshold) {
  const Index cells = labels.classes * rows.cols;
  const auto summarise = [&](Range range, int) {
    std::vector<double> sums(cells);
    for (Index i = range.begin; i < range.end; ++i) {
      if (i % kPollRows == 0) check_cancelled();
      add_to(sums.data() + labels.codes[i] * rows.cols, rows, i, labels.weight(i), threshold);
    }
    return sums;
  };
  const auto merge = [&](std::vector<double>& left, const std::vector<double>& right) {
    for (Index at = 0; at < cells; ++at) left[at] += right[at];
  };
  const double stored = stored_cells(rows);
  return parallel_sum(rows.rows, rows_per_part(stored / std::max<Index>(1, rows.rows), cells),
                      threads_for(2 * stored), summarise, merge);
}

template <class T>
void scaled_distances(MatrixView<const T> rows, MatrixView<const double> means,
                      MatrixView<const double> scales, MatrixView<double> out) {
  const auto& routines = simd::routines<simd::GaussianRowsTable, T>();
  const Index group = round_up(ceil_div(kCachedCells, std::max<Index>(1, rows.cols)), 4);
  const auto compare = [&](Range range, int) {
    for (Index i = range.begin; i < range.end; i += group) {
      for (Index c = 0; c < means.rows; ++c) {
        routines.scaled_distances(rows.row(i), std::min(group, range.end - i), rows.cols,
                                  means.row(c), scales.row(c), &out(i, c), out.stride);
      }
    }
  };
  const int threads = threads_for(3 * stored_cells(rows) * means.rows);
  parallel_blocks(rows.rows, group * kGroupsPerItem, threads, compare);
}

template <class T>
bool add_category_logs(MatrixView<const T> rows, std::span<const MatrixView<const double>> tables,
                       MatrixView<double> total) {
  const int threads = threads_for(stored_cells(rows) * (4 + total.cols));
  std::atomic<bool> are_known = true;
  const Index classes = total.cols;
  parallel_blocks(rows.rows, kLookupRows, threads, [&](Range block, int) {
    // A table has a row per class, so the logarithms of a category are gathered, and then kept.
    Buffer<double> gathered(kKeptCategories * classes);
    Index kept[kKeptCategories];
    for (Index j = 0; j < rows.cols; ++j) {
      check_cancelled();
      const MatrixView<const double> table = tables[j];
      const double size = table.cols;
      std::fill_n(kept, kKeptCategories, -1);
      for (Index i = block.begin; i < block.end; ++i) {
        const double cell = rows(i, j);
        if (!(0 <= cell && cell < size)) return void(are_known = false);
        const Index category = static_cast<Index>(cell), slot = category & (kKeptCategories - 1);
        double* __restrict logs = &gathered[slot * classes];
        if (std::exchange(kept[slot], category) != category) {
          for (Index c = 0; c < classes; ++c) logs[c] = table(c, category);
        }
        double* __restrict sums = total.row(i);
        for (Index c = 0; c < classes; ++c) sums[c] += logs[c];
      }
    }
  });
  return are_known;
}

#define FASTML_INSTANTIATE(T)                                                                     \
  template bool add_category_logs(MatrixView<const T>, std::span<const MatrixView<const double>>, \
                                  MatrixView<double>);                                            \
  template ClassMoments class_moments(MatrixView<const T>, const Labels&, bool);                  \
  template std::vector<double> class_sums(const MatrixView<const T>&, const Labels&,              \
                                          std::optional<double>);                                 \
  template std::vector<double> class_sums(const CsrView<T>&, const Labels&,                       \
                                          std::optional<double>);                                 \
  template void scaled_distances(MatrixView<const T>, MatrixView<const double>,                   \
                                 MatrixView<const double>, MatrixView<double>);
FASTML_INSTANTIATE(float)
FASTML_INSTANTIATE(double)

}  // namespace fastml::bayes
