// An inverted index of some sparse rows: for each feature, the rows that have it and their values.
// A dot product then costs only as much as its two rows have features in common.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/matrix.hpp"
#include "pairwise/kernel_math.hpp"

namespace fastml::pairwise {

class InvertedRows {
 public:
  InvertedRows() = default;
  // Of at most 65,536 rows.
  InvertedRows(const CsrView<double>& matrix, std::span<const Index> rows);

  // out[j] = query . (row j), summed in order of feature.
  void dots(SparseRow<double> query, double* out) const;

 private:
  // The place of a feature in `table_`, or the free place where it belongs.
  std::size_t place_of(std::int32_t feature) const {
    std::size_t place = static_cast<std::uint32_t>(feature) * 0x9e3779b1u >> shift_;
    while (table_[place] && lists_[table_[place]].feature != feature) {
      place = (place + 1) & (table_.size() - 1);
    }
    return place;
  }

  struct List {
    std::int32_t feature;
    std::int32_t count;
    Index start;
  };

  Index width_ = 0;
  int shift_ = 0;
  // A hash table of positions in `lists_`, whose first is the empty list of absent features.
  std::vector<std::uint32_t> table_;
  std::vector<List> lists_;
  std::vector<std::uint16_t> members_;
  std::vector<double> values_;
};

}  // namespace fastml::pairwise
