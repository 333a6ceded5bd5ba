// What naive Bayes needs of the rows: sums and moments by class, and Gaussian distances.
//
// codes    Each row's class, as an index.
// moments  A class's total weight, means, and sums of squared deviations, for each column.
// missing  A NaN cell. It is left out of its column's moments and of its row's distance.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/matrix.hpp"

namespace fastml::bayes {

struct Labels {
  std::span<const std::int32_t> codes;
  // Empty if every row weighs 1.
  std::span<const double> weights;
  Index classes;

  double weight(Index row) const { return weights.empty() ? 1.0 : weights[row]; }
};

// Each is classes x columns, row-major. `squares` sums the squared deviations from `means`.
struct ClassMoments {
  std::vector<double> weights, means, squares;
};

// One pass, accurate far from the origin. Without `skip_missing` a NaN spreads into its column's
// mean.
template <class T>
ClassMoments class_moments(MatrixView<const T> rows, const Labels& labels, bool skip_missing);

// The weighted sum of each class's rows, or with a threshold the weight of the cells above it.
// Cells that a sparse matrix does not store add nothing.
template <class Rows>
std::vector<double> class_sums(const Rows& rows, const Labels& labels,
                               std::optional<double> threshold);

// out(i, c) = |(row i - means(c)) * scales(c)|^2, over the cells that are not NaN.
template <class T>
void scaled_distances(MatrixView<const T> rows, MatrixView<const double> means,
                      MatrixView<const double> scales, MatrixView<double> out);

// total(i, c) += tables[j](c, rows(i, j)) for each column j. Returns false, and leaves `total`
// unfinished, if a cell is outside its table.
template <class T>
bool add_category_logs(MatrixView<const T> rows, std::span<const MatrixView<const double>> tables,
                       MatrixView<double> total);

}  // namespace fastml::bayes
