#include "pairwise/equal_rows.hpp"

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>

#include "base/parallel.hpp"

namespace fastml::pairwise {
namespace {

constexpr Index kRowsPerItem = 4096;
// Hashes are taken this many rows ahead, so that their places in the table can be prefetched.
constexpr Index kBatch = 32;

// An entry of the table is the top of a row's hash over the row's number plus one, or 0 if empty.
constexpr std::uint64_t kRowMask = (std::uint64_t{1} << 40) - 1;

template <class T>
std::uint64_t hash_row(const T* row, Index count) {
  std::uint64_t hash = 0;
  for (Index j = 0; j < count; ++j) {
    hash = (hash ^ std::bit_cast<std::uint64_t>(double{row[j]})) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  }
  hash *= 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

// Enters the row unless an equal one is there. Returns the row that stands for both: which one
// that is depends on the threads.
template <class T>
Index enter(MatrixView<const T> rows, Index i, std::uint64_t hash, Buffer<std::uint64_t>& table) {
  const std::uint64_t mask = table.size() - 1, entry = (hash & ~kRowMask) | (i + 1);
  for (std::uint64_t place = hash & mask;; place = (place + 1) & mask) {
    const std::atomic_ref<std::uint64_t> held(table[place]);
    std::uint64_t other = held.load(std::memory_order_relaxed);
    if (other == 0 && held.compare_exchange_strong(other, entry, std::memory_order_relaxed)) {
      return i;
    }
    const Index row = (other & kRowMask) - 1;
    if ((other ^ entry) <= kRowMask &&
        std::memcmp(rows.row(row), rows.row(i), rows.cols * sizeof(T)) == 0) {
      return row;
    }
  }
}

// For each row, one of its equals, the same for all of them.
template <class T>
Buffer<Index> representatives(MatrixView<const T> rows) {
  const int threads = threads_for(10.0 * rows.rows * (rows.cols + 4));
  Buffer<std::uint64_t> table(std::bit_ceil<std::uint64_t>(rows.rows + rows.rows / 4 + 1));
  parallel_blocks(table.size(), 8 * kRowsPerItem, threads,
                  [&](Range range, int) { std::fill_n(&table[range.begin], range.size(), 0); });
  Buffer<Index> found(rows.rows);
  parallel_blocks(rows.rows, kRowsPerItem, threads, [&](Range range, int) {
    std::uint64_t hashes[kBatch];
    for (Index first = range.begin; first < range.end; first += kBatch) {
      const Index count = std::min(kBatch, range.end - first);
      for (Index at = 0; at < count; ++at) {
        hashes[at] = hash_row(rows.row(first + at), rows.cols);
        __builtin_prefetch(&table[hashes[at] & (table.size() - 1)]);
      }
      for (Index at = 0; at < count; ++at) {
        found[first + at] = enter(rows, first + at, hashes[at], table);
      }
    }
  });
  return found;
}

}  // namespace

template <class T>
EqualRows find_equal_rows(MatrixView<const T> rows) {
  // Each entry turns from a row's representative into the row that follows it.
  Buffer<Index> next = representatives(rows);
  Buffer<Index> latest(rows.rows, EqualRows::kEnd);
  Buffer<bool> follows(rows.rows + 1, false);
  Index count = 0;
  for (Index i = rows.rows - 1; i >= 0; --i) {
    next[i] = std::exchange(latest[next[i]], i);
    follows[next[i] + 1] = true;
    count += next[i] == EqualRows::kEnd;
  }
  Buffer<Index> firsts(count);
  for (Index i = 0, at = 0; at < count; ++i) {
    firsts[at] = i;
    at += !follows[i + 1];
  }
  return {std::move(firsts), std::move(next)};
}

template EqualRows find_equal_rows(MatrixView<const float>);
template EqualRows find_equal_rows(MatrixView<const double>);

}  // namespace fastml::pairwise
