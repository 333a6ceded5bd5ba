#include "pairwise/inverted_rows.hpp"

#include <algorithm>
#include <bit>

#include "pairwise/kernel_math.hpp"

namespace fastml::pairwise {
namespace {

// A feature that one in this many rows has is stored for all, since vectors then beat indexing.
constexpr Index kDenseRatio = 3;

}  // namespace

InvertedRows::InvertedRows(const CsrView<double>& matrix, std::span<const Index> rows)
    : width_(std::ssize(rows)), lists_{{-1, 0, 0}} {
  Index stored = 0;
  for (const Index i : rows) stored += matrix.row(i).size;
  // Each look at an absent feature should mostly end at once, above all in a small table.
  const Index places = std::max<Index>(8192, 2 * std::min(stored, matrix.cols));
  table_.resize(std::bit_ceil<std::uint64_t>(places));
  shift_ = 32 - std::countr_zero(table_.size());

  std::vector<std::uint32_t> list_of;
  list_of.reserve(stored);
  for (const Index i : rows) {
    for (const std::int32_t feature : std::span(matrix.row(i).columns, matrix.row(i).size)) {
      std::uint32_t& list = table_[place_of(feature)];
      if (!list) {
        list = lists_.size();
        lists_.push_back({feature, 0, 0});
      }
      ++lists_[list].count;
      list_of.push_back(list);
    }
  }
  lists_.shrink_to_fit();
  // Indexed lists are filled from their ends, and come first because only they have members.
  Index end = 0;
  for (List& list : lists_) {
    if (list.count * kDenseRatio < width_) list.start = end += list.count;
  }
  members_.resize(end);
  for (List& list : lists_) {
    if (list.count * kDenseRatio < width_) continue;
    list.start = end;
    end += list.count = width_;
  }
  values_.resize(end);
  for (Index j = width_ - 1; j >= 0; --j) {
    const SparseRow<double> row = matrix.row(rows[j]);
    for (Index at = row.size - 1; at >= 0; --at) {
      List& list = lists_[list_of[--stored]];
      if (list.count == width_) {
        values_[list.start + j] = row.values[at];
      } else {
        values_[--list.start] = row.values[at];
        members_[list.start] = j;
      }
    }
  }
}

void InvertedRows::dots(SparseRow<double> query, double* out) const {
  const auto add_list = simd::routines<simd::KernelMath>().add_list;
  for_each_list(query, out, [&](auto... list) { add_list(out, list...); });
}

}  // namespace fastml::pairwise
