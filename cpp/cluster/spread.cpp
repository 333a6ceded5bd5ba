#include "cluster/spread.hpp"

#include "base/parallel.hpp"

namespace fastml::cluster {
namespace {

// Sums of offsets from the first row, which unlike 0 is near the data.
template <class T>
ColumnSpread spread_of(MatrixView<const T> rows) {
  const Index d = rows.cols;
  const T* first = rows.row(0);
  ColumnSpread spread = parallel_sum(
      rows.rows, 256, threads_for(2.0 * rows.rows * d),
      [&](Range range, int) {
        ColumnSpread part{std::vector<double>(d), std::vector<double>(d)};
        double* __restrict sums = part.means.data();
        double* __restrict squares = part.squares.data();
        for (Index i = range.begin; i < range.end; ++i) {
          const T* row = rows.row(i);
          for (Index k = 0; k < d; ++k) {
            const double offset = double{row[k]} - first[k];
            sums[k] += offset;
            squares[k] += offset * offset;
          }
        }
        return part;
      },
      [&](ColumnSpread& left, const ColumnSpread& right) {
        for (Index k = 0; k < d; ++k) {
          left.means[k] += right.means[k];
          left.squares[k] += right.squares[k];
        }
      });
  for (Index k = 0; k < d; ++k) {
    const double offset = spread.means[k] / rows.rows;
    spread.squares[k] = std::max(spread.squares[k] - offset * spread.means[k], 0.0);
    spread.means[k] = first[k] + offset;
  }
  return spread;
}

template <class T>
ColumnSpread spread_of(CsrView<T> rows) {
  const Index d = rows.cols;
  // The sums over each column's stored values of term(value, column).
  const auto sum_stored = [&](const auto& term) {
    return parallel_sum(
        rows.stored(), 4 * d + 4096, threads_for(4.0 * rows.stored()),
        [&](Range range, int) {
          std::vector<double> sums(d);
          for (Index at = range.begin; at < range.end; ++at) {
            const Index k = rows.columns[rows.row_starts[0] + at];
            sums[k] += term(rows.values[rows.row_starts[0] + at], k);
          }
          return sums;
        },
        [&](std::vector<double>& left, const std::vector<double>& right) {
          for (Index k = 0; k < d; ++k) left[k] += right[k];
        });
  };
  std::vector<double> means = sum_stored([&](double value, Index) { return value; });
  for (double& mean : means) mean /= rows.rows;
  const std::vector<double> stored = sum_stored([](double, Index) { return 1.0; });
  std::vector<double> squares =
      sum_stored([&](double value, Index k) { return (value - means[k]) * (value - means[k]); });
  for (Index k = 0; k < d; ++k) squares[k] += (rows.rows - stored[k]) * means[k] * means[k];
  return {std::move(means), std::move(squares)};
}

}  // namespace

ColumnSpread column_spread(const AnyRows& rows) {
  return std::visit([](const auto& view) { return spread_of(view); }, rows);
}

}  // namespace fastml::cluster
