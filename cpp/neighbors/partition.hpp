// The splits of a k-d tree: each cell is cut at the mean of its most spread column, both taken
// from a sample. The splits affect speed alone, since a search trusts only bounding boxes.
#pragma once

#include <vector>

#include "neighbors/sketch.hpp"

namespace fastml::neighbors {

struct Cell {
  // Its part of Partition::order.
  Range span;
  // The two halves are cells `left` and `left + 1`; 0 for a leaf.
  Index left = 0;
  // A leaf of equal rows, in ascending order. Only such a leaf exceeds the size that was asked for.
  bool repeated = false;
};

struct Partition {
  Buffer<Index> order;
  // The root is first, and halves come after their cell.
  std::vector<Cell> cells;
};

Partition partition_rows(const DenseRows& rows, const Metric& metric, const Sketcher& sketcher,
                         Index leaf_rows);

}  // namespace fastml::neighbors
