// The ways to search a matrix. All give the same results. Each keeps a view of the matrix, and
// can be used from many threads at once.
#pragma once

#include <memory>

#include "neighbors/metric.hpp"
#include "neighbors/results.hpp"

namespace fastml::neighbors {

using SparseRows = CsrView<double>;

template <class Rows>
class Search {
 public:
  virtual ~Search() = default;
  // Returns a measure of the work: the rows and boxes that a tree has visited, and otherwise the
  // exact distances that were computed.
  virtual Index run(const Rows& queries, Results& results) const = 0;
};

using DenseSearch = std::unique_ptr<const Search<DenseRows>>;
using SparseSearch = std::unique_ptr<const Search<SparseRows>>;

// Computes every distance. It needs no preparation, so it is best for a few queries.
DenseSearch direct_search(DenseRows rows, Metric metric);

// Ways to make a Euclidean screen cheaper and looser. Any values give the right results.
struct Shortcuts {
  // If it has rows, the screen sees only the coordinates along them.
  MatrixView<const float> basis;
  // If positive, and the CPU can, the screen sees bytes that count steps of this length.
  double byte_step = 0;
};

// Screens all rows in low precision, and computes only the distances that may matter.
DenseSearch screened_search(DenseRows rows, Metric metric, Shortcuts shortcuts);

DenseSearch tree_search(DenseRows rows, Metric metric);

SparseSearch sparse_search(SparseRows rows, Metric metric);

// Each query is a row of distances. In a sparse row, only the stored entries are candidates.
void offer_distances(const DenseRows& distances, Results& results);
void offer_distances(const SparseRows& distances, Results& results);

}  // namespace fastml::neighbors
