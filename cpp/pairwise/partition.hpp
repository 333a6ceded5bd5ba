// The splits of a k-d tree: each cell is cut at the mean of its most spread column, both taken
// from a sample. The splits affect speed alone, since their users trust only bounding boxes.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"

namespace fastml::pairwise {

struct Cell {
  // Its part of Partition::order.
  Range span;
  // The two halves are cells `left` and `left + 1`; 0 for a leaf.
  Index left = 0;
};

struct Partition {
  Buffer<Index> order;
  // The root is first, and halves come after their cell.
  std::vector<Cell> cells;
};

// Splits the rows that `chosen` lists. Row i counts as rows.row(i) * row_scales[i], if given.
template <class T>
Partition partition_rows(MatrixView<const T> rows, Buffer<Index> chosen, Index leaf_rows,
                         const double* row_scales = nullptr);

}  // namespace fastml::pairwise
