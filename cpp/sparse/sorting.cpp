#include "sparse/sorting.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/parallel.hpp"
#include "sparse/entries.hpp"
#include "sparse/structure.hpp"

namespace fastml::sparse {
namespace {

using Column = std::int32_t;

constexpr Index kBlockRows = 256;
// Up to this length, comparing all pairs in vectors beats a sort, whose branches are mispredicted.
constexpr Index kShortRow = 1024;
constexpr Index kWorkPerEntry = 16;

std::vector<Column> ranks_by_sorting(const Column* columns, Index count) {
  std::vector<Column> order(count), ranks(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Column at) { return columns[at]; });
  for (Column place = 0; place < count; ++place) ranks[order[place]] = place;
  return ranks;
}

}  // namespace

template <class T>
bool sort_rows(std::span<const Column> row_starts, std::span<const Column> columns, const T* values,
               Index cols, Column* sorted_columns, T* sorted_values) {
  const Index stored = std::ssize(columns);
  if (row_starts.empty() || row_starts.front() != 0 || row_starts.back() != stored ||
      !std::ranges::is_sorted(row_starts)) {
    return false;
  }
  const auto rank = simd::routines<EntryTable>().rank;
  const auto sort_block = [&](Range rows, int) {
    // Equal columns get one rank, and leave a gap that is out of range.
    std::fill(sorted_columns + row_starts[rows.begin], sorted_columns + row_starts[rows.end], -1);
    for (Index i = rows.begin; i < rows.end; ++i) {
      const Index begin = row_starts[i], count = row_starts[i + 1] - begin;
      const auto place = [&](const Column* ranks) {
        for (Index at = 0; at < count; ++at) {
          sorted_columns[begin + ranks[at]] = columns[begin + at];
          sorted_values[begin + ranks[at]] = values[begin + at];
        }
      };
      if (count <= kShortRow && begin + count + kRankPadding <= stored) {
        Column ranks[kShortRow + kRankPadding];
        rank(columns.data() + begin, count, ranks);
        place(ranks);
      } else {
        place(ranks_by_sorting(columns.data() + begin, count).data());
      }
    }
  };
  parallel_blocks(std::ssize(row_starts) - 1, kBlockRows, threads_for(kWorkPerEntry * stored),
                  sort_block);
  return is_canonical(row_starts, std::span<const Column>(sorted_columns, stored), cols);
}

template bool sort_rows(std::span<const Column>, std::span<const Column>, const float*, Index,
                        Column*, float*);
template bool sort_rows(std::span<const Column>, std::span<const Column>, const double*, Index,
                        Column*, double*);

}  // namespace fastml::sparse
