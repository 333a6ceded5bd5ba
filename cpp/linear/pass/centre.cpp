#include "linear/pass/centre.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"
#include "moments/products.hpp"

namespace fastml::linear {
namespace {

constexpr Index kColumnsPerItem = 256;
// A mean this many spreads from the median has been dragged there by outliers.
constexpr double kDragged = 30;

// Sorts each column by exchanges between neighbouring rows, which treat all columns alike.
template <class T>
void sort_columns(MatrixView<T> rows) {
  for (Index round = 0; round < rows.rows; ++round) {
    for (Index i = round % 2; i + 1 < rows.rows; i += 2) {
      T* __restrict low = rows.row(i);
      T* __restrict high = rows.row(i + 1);
      for (Index j = 0; j < rows.cols; ++j) {
        const T first = low[j], second = high[j];
        low[j] = first < second ? first : second;
        high[j] = second < first ? first : second;
      }
    }
  }
}

}  // namespace

template <class T>
void robust_centre(MatrixView<const T> x, std::span<const double> weights,
                   std::span<const Index> sample, std::span<double> centre) {
  const Index count = std::ssize(sample);
  parallel_blocks(x.cols, kColumnsPerItem, threads_for(100.0 * x.cols), [&](Range range, int) {
    const MatrixView<const T> columns = x.col_range(range);
    const std::span<double> means = centre.subspan(range.begin, range.size());
    moments::estimate_mean<MatrixView<const T>>({columns, {}, weights, {}}, means);
    Buffer<T> values(count * columns.cols);
    const MatrixView<T> sorted{values.data(), count, columns.cols};
    for (Index i = 0; i < count; ++i)
      std::copy_n(columns.row(sample[i]), columns.cols, sorted.row(i));
    sort_columns(sorted);
    for (Index j = 0; j < columns.cols; ++j) {
      const double median = sorted(count / 2, j);
      const double spread = double{sorted(count - 1 - count / 4, j)} - sorted(count / 4, j);
      means[j] =
          static_cast<T>(std::abs(means[j] - median) > kDragged * spread ? median : means[j]);
    }
  });
}

template void robust_centre(MatrixView<const float>, std::span<const double>,
                            std::span<const Index>, std::span<double>);
template void robust_centre(MatrixView<const double>, std::span<const double>,
                            std::span<const Index>, std::span<double>);

}  // namespace fastml::linear
