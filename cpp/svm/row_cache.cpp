#include "svm/row_cache.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace fastml::svm {
namespace {

constexpr Index kAlignment = kCacheLine / sizeof(double);
constexpr Index kRowsPerItem = 64;
// About what writing an entry to fresh memory costs, in multiply-adds.
constexpr double kCostToStay = 200;
// A variable that moves again mostly does so while it is still in the working set.
constexpr Index kIdleRounds = 2;

}  // namespace

RowCache::RowCache(Index rows, double bytes)
    : capacity_(static_cast<Index>(
          std::min(bytes / sizeof(double), 1.0 * rows * round_up(rows, kAlignment)))),
      held_(rows),
      last_round_(rows),
      spent_(rows) {}

double* RowCache::admit(Index row, Index length) {
  if (!released_.empty()) {
    held_[row] = released_.back().first(length);
    released_.pop_back();
  } else if (used_ + length <= capacity_) {
    // Pages that no row reaches are never touched, and cost nothing.
    arena_.ensure(capacity_);
    held_[row] = std::span(&arena_[used_], length);
    used_ += round_up(length, kAlignment);
  } else {
    overflowed_ = true;
  }
  return held_[row].data();
}

void RowCache::release(Index row) {
  if (!held_[row].empty()) released_.push_back(std::exchange(held_[row], {}));
}

void RowCache::note_use(Index row, double cost) {
  spent_[row] += cost;
  last_round_[row] = round_;
  if (!held_[row].empty() && spent_[row] < kCostToStay) recent_uses_.push_back({row, round_});
}

void RowCache::end_round() {
  while (!recent_uses_.empty() && recent_uses_.front().round + kIdleRounds <= round_) {
    const Use use = recent_uses_.front();
    if (last_round_[use.row] == use.round) release(use.row);
    recent_uses_.pop_front();
  }
  ++round_;
}

void RowCache::reorder(std::span<const Index> sources) {
  // Starting afresh makes room for more rows, now that they are shorter.
  if (overflowed_) return clear();
  const Index length = std::ssize(sources);
  const int threads = threads_for(used_);
  PerWorker<Buffer<double>> copies(threads, length);
  parallel_blocks(std::ssize(held_), kRowsPerItem, threads, [&](Range rows, int worker) {
    double* copy = copies[worker].data();
    for (const std::span<double> row : std::span(held_).subspan(rows.begin, rows.size())) {
      if (row.empty()) continue;
      std::copy_n(row.data(), length, copy);
      for (Index j = 0; j < length; ++j) row[j] = copy[sources[j]];
    }
  });
}

void RowCache::drop_partial_rows() {
  released_.clear();
  used_ = 0;
  for (std::span<double>& row : held_) {
    if (row.size() < held_.size()) {
      row = {};
    } else {
      used_ = std::max(used_, row.data() - arena_.data() + round_up(std::ssize(row), kAlignment));
    }
  }
}

void RowCache::clear() {
  std::ranges::fill(held_, std::span<double>{});
  released_.clear();
  used_ = 0;
  overflowed_ = false;
}

}  // namespace fastml::svm
