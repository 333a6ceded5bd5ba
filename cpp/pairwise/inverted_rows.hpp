// An inverted index of some sparse rows: for each feature, the rows that have it and their values.
// A dot product then costs only as much as its two rows have features in common.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/matrix.hpp"

namespace fastml::pairwise {

class InvertedRows {
 public:
  InvertedRows() = default;
  // Of at most 65,536 rows.
  InvertedRows(const CsrView<double>& matrix, std::span<const Index> rows);

  // out[j] = query . (row j), summed in order of feature.
  void dots(SparseRow<double> query, double* out) const;

  // The same with term(a, b) in place of each product. It must be 0 where b is.
  template <class Term>
  void sums(SparseRow<double> query, double* out, const Term& term) const {
    for_each_list(query, out,
                  [&](double a, const double* values, const std::uint16_t* members, Index count) {
                    if (members) {
                      for (Index j = 0; j < count; ++j) out[members[j]] += term(a, values[j]);
                    } else {
                      for (Index j = 0; j < count; ++j) out[j] += term(a, values[j]);
                    }
                  });
  }

 private:
  // Clears `out`, and calls add(query's value, values, members, count) for each feature that some
  // rows share with the query. `members` is null if all rows have a value.
  template <class Add>
  void for_each_list(SparseRow<double> query, double* out, const Add& add) const {
    std::fill_n(out, width_, 0.0);
    for (Index at = 0; at < query.size; ++at) {
      const List& list = lists_[table_[place_of(query.columns[at])]];
      if (list.count == 0) continue;
      add(query.values[at], &values_[list.start],
          list.count == width_ ? nullptr : &members_[list.start], list.count);
    }
  }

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
