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
  // Returns the number of rows, or boxes of rows, that the queries were compared with.
  virtual Index run(const Rows& queries, Results& results) const = 0;
};

using DenseSearch = std::unique_ptr<const Search<DenseRows>>;
using SparseSearch = std::unique_ptr<const Search<SparseRows>>;

// Computes every distance. It needs no preparation, so it is best for a few queries.
DenseSearch direct_search(DenseRows rows, Metric metric);

// Scans float sketches of all rows, and computes only the distances that may matter. If `basis`
// has rows, the sketches are projected on them; any basis is correct, and a principal one is fast.
DenseSearch screened_search(DenseRows rows, Metric metric, MatrixView<const float> basis);

DenseSearch tree_search(DenseRows rows, Metric metric);

SparseSearch sparse_search(SparseRows rows, Metric metric);

// Each query is a row of distances. In a sparse row, only the stored entries are candidates.
void offer_distances(const DenseRows& distances, Results& results);
void offer_distances(const SparseRows& distances, Results& results);

}  // namespace fastml::neighbors
