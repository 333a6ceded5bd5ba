// Finds the rows that are equal bit for bit, so that the work for all of them is done once.
#pragma once

#include "base/buffer.hpp"
#include "base/matrix.hpp"

namespace fastml::pairwise {

struct EqualRows {
  static constexpr Index kEnd = -1;

  // The first row of each set of equal ones, ascending.
  Buffer<Index> firsts;
  // For each row, the next one that equals it, or kEnd.
  Buffer<Index> next;
};

template <class T>
EqualRows find_equal_rows(MatrixView<const T> rows);

}  // namespace fastml::pairwise
