// Weighted sums of products of columns, in one pass over the rows.
//
// With z = (x - shift, y - shift, 1), the sum of weight * z z' holds the total weight, the means
// and the scatter. A shift near the mean keeps them accurate far from the origin (Chan, Golub and
// LeVeque 1983).
#pragma once

#include <optional>
#include <span>

#include "base/matrix.hpp"

namespace fastml::moments {

template <class Rows>
struct WeightedRows {
  Rows x;
  MatrixView<const double> y;                    // may have no columns
  std::span<const double> weights;               // one per row of x, or none
  std::optional<std::span<const Index>> subset;  // the rows that count, if not all
  std::span<const std::int32_t> groups = {};     // if any, each row takes its group's shift

  Index size() const { return subset ? std::ssize(*subset) : x.rows; }
  Index width() const { return x.cols + y.cols; }
  Index index(Index position) const { return subset ? (*subset)[position] : position; }
  double weight(Index row) const { return weights.empty() ? 1 : weights[row]; }
};

// The mean of a few evenly spread rows. A constant column gets exactly its value.
template <class Rows>
void estimate_mean(const WeightedRows<Rows>& rows, std::span<double> mean);

// Fills `out`, of width() + 1 rows and columns. If `float32`, products of short runs of rows are
// taken in float, and only then added in double.
template <class Rows>
void sum_products(const WeightedRows<Rows>& rows, std::span<const double> shift, bool float32,
                  MatrixView<double> out);

// For many targets, whose products with each other nothing needs. `out` gets the sums for (x, 1)
// against (y, 1), and `squares` each target's with itself.
template <class Rows>
void sum_cross_products(const WeightedRows<Rows>& rows, std::span<const double> shift,
                        MatrixView<double> out, std::span<double> squares);

// out = (x - centre) (x - centre)', for rows that are fewer than their columns.
template <class T>
void row_products(MatrixView<const T> x, std::span<const double> centre, bool float32,
                  MatrixView<double> out);

}  // namespace fastml::moments
