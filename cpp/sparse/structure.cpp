#include "sparse/structure.hpp"

#include <cstdint>

#include "base/parallel.hpp"
#include "sparse/entries.hpp"

namespace fastml::sparse {
namespace {

// The columns of a block are still in the first-level cache when its rows are looked at.
constexpr Index kBlockRows = 128;

// Columns may fall only where a row starts. Counting falls needs no loop per row, whose end would
// be mispredicted.
template <class Start, class Column>
bool are_canonical(const Start* starts, std::span<const Column> columns, Index cols, Range rows) {
  const Index first = starts[rows.begin], last = starts[rows.end];
  if (first < 0 || last < first || last > std::ssize(columns)) return false;
  Index falls = simd::routines<EntryTable>().count_falls(columns.data() + first, last - first);
  bool in_range = true;
  for (Index i = rows.begin; i < rows.end; ++i) {
    const Index begin = starts[i], end = starts[i + 1];
    if (end < begin || end > last) return false;
    if (begin == end) continue;
    in_range &= columns[begin] >= 0;
    in_range &= columns[end - 1] < cols;
    if (begin > first) falls -= columns[begin - 1] >= columns[begin];
  }
  return in_range && falls == 0;
}

}  // namespace

template <class Start, class Column>
bool is_canonical(std::span<const Start> row_starts, std::span<const Column> columns, Index cols) {
  if (row_starts.empty() || row_starts[0] != 0 || cols < 0) return false;
  std::atomic<bool> all = true;
  parallel_blocks(std::ssize(row_starts) - 1, kBlockRows, threads_for(std::ssize(columns)),
                  [&](Range rows, int) {
                    if (!are_canonical(row_starts.data(), columns, cols, rows)) all = false;
                  });
  return all;
}

template bool is_canonical(std::span<const std::int32_t>, std::span<const std::int32_t>, Index);
template bool is_canonical(std::span<const Index>, std::span<const std::int32_t>, Index);

}  // namespace fastml::sparse
