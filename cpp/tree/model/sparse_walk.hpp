// Prediction for very sparse rows. Their trees are long chains along which nearly all rows take the
// side of zero, so 64 rows go down a tree together as a bit mask, and only non-zeros are looked at.
#pragma once

#include <bit>
#include <utility>
#include <vector>

#include "tree/data/cells.hpp"
#include "tree/model/tree.hpp"

namespace fastml::tree {

template <class T>
class SparseWalk {
 public:
  static constexpr Index kRows = 64;

  // Without an index of the non-zeros, each step of each row is a search among that row's.
  explicit SparseWalk(bool keeps_index) : keeps_index_(keeps_index) {}

  // Takes up to kRows rows in the place of the last ones.
  void load(CsrView<T> rows) {
    const CsrView<T> last = std::exchange(rows_, rows);
    if (!keeps_index_) return;
    stored_rows_.resize(rows.cols);
    std::uint64_t* stored_rows = stored_rows_.data();
    if (last.rows > 0) {
      const std::span<const std::int32_t> columns(last.row(0).columns, last.stored());
#pragma GCC unroll 8
      for (const std::int32_t column : columns) stored_rows[column] = 0;
    }
    for (Index i = 0; i < rows.rows; ++i) {
      const SparseRow<T> row = rows.row(i);
#pragma GCC unroll 4
      for (Index k = 0; k < row.size; ++k) stored_rows[row.columns[k]] |= std::uint64_t{1} << i;
    }
  }

  // Writes leaves[i] for each row i whose bit is set in `walking`.
  void find_leaves(const TreeView& tree, std::uint64_t walking, std::int32_t* leaves) const {
    // The groups are disjoint and not empty, so they are at most kRows.
    struct Group {
      std::int32_t place;
      std::uint64_t rows;
    } waiting[kRows];
    Index count = 0;
    if (walking != 0) waiting[count++] = {tree.splits() > 0 ? 0 : ~0, walking};
    while (count > 0) {
      auto [place, rows] = waiting[--count];
      while (place >= 0) {
        const Index split = place, column = tree.features[split];
        const bool zero_side = tree.goes_right(split, 0);
        std::uint64_t others = 0;
        const std::uint64_t may_store = keeps_index_ ? stored_rows_[column] & rows : rows;
        for (std::uint64_t bits = may_store; bits != 0; bits &= bits - 1) {
          const double value = cell_of(rows_.row(std::countr_zero(bits)), column);
          others |= tree.goes_right(split, value) != zero_side ? bits & -bits : 0;
        }
        place = tree.children[2 * split + (zero_side != (others == rows))];
        if (others == 0 || others == rows) continue;
        waiting[count++] = {tree.children[2 * split + !zero_side], others};
        rows ^= others;
      }
      for (; rows != 0; rows &= rows - 1) leaves[std::countr_zero(rows)] = ~place;
    }
  }

 private:
  bool keeps_index_;
  CsrView<T> rows_;
  // Per column, the rows that store a value in it.
  std::vector<std::uint64_t> stored_rows_;
};

}  // namespace fastml::tree
