#include "svm/row_cache.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "svm/smo.hpp"

namespace fastml::svm {
namespace {

constexpr Index kAlignment = kCacheLine / sizeof(RowCache::Word);
constexpr Index kRowsPerItem = 64;
// About what writing an entry to fresh memory costs, in multiply-adds.
constexpr double kCostToStay = 200;
// A variable that moves again mostly does so while it is still in the working set.
constexpr Index kIdleRounds = 2;

template <class T>
void permute(T* row, std::span<const Index> sources, T* copy) {
  std::copy_n(row, sources.size(), copy);
  for (const Index source : sources) *row++ = copy[source];
}

}  // namespace

RowCache::RowCache(Index rows, double bytes, double step)
    : step_(step),
      words_(step > 0 ? 1 : 2),
      capacity_(static_cast<Index>(
          std::min(bytes / sizeof(Word), 1.0 * rows * round_up(rows * words_, kAlignment)))),
      held_(rows),
      last_round_(rows),
      spent_(rows) {}

RowCache::Word* RowCache::admit(Index row, Index entries) {
  const Index length = entries * words_;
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

void RowCache::write(Word* row, Range places, const double* entries) const {
  if (step_ == 0) {
    std::copy_n(entries, places.size(), reinterpret_cast<double*>(row) + places.begin);
  } else {
    simd::routines<simd::SmoRoutines>().to_steps(entries, step_, row + places.begin, places.size());
  }
}

const double* RowCache::read(const Word* row, Range places, double* scratch) const {
  if (step_ == 0) return reinterpret_cast<const double*>(row) + places.begin;
  simd::routines<simd::SmoRoutines>().from_steps(row + places.begin, step_, scratch, places.size());
  return scratch;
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
    for (const std::span<Word> row : std::span(held_).subspan(rows.begin, rows.size())) {
      if (row.empty()) continue;
      if (step_ == 0) {
        permute(reinterpret_cast<double*>(row.data()), sources, copy);
      } else {
        permute(row.data(), sources, reinterpret_cast<Word*>(copy));
      }
    }
  });
}

void RowCache::drop_partial_rows() {
  released_.clear();
  used_ = 0;
  for (std::span<Word>& row : held_) {
    if (row.size() < held_.size() * words_) {
      row = {};
    } else {
      used_ = std::max(used_, row.data() - arena_.data() + round_up(std::ssize(row), kAlignment));
    }
  }
}

void RowCache::clear() {
  std::ranges::fill(held_, std::span<Word>{});
  released_.clear();
  used_ = 0;
  overflowed_ = false;
}

}  // namespace fastml::svm
