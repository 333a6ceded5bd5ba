// The parallel runtime: the only user of OpenMP. It owns thread counts, exceptions and Ctrl-C.
//
// A result must not depend on the number of threads. So cut work into items by the size of the
// data, never by the size of the team, and add floating-point numbers with parallel_sum.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "base/buffer.hpp"
#include "base/index.hpp"

namespace fastml {

// One call from Python into a kernel. While it lives, check_cancelled() on the thread that made
// it asks `interrupted` now and then, and the answer reaches all threads of its parallel loops.
class Job {
 public:
  explicit Job(bool (*interrupted)());
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  void poll();
  void cancel() { cancelled_.store(true, std::memory_order_relaxed); }
  bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }

 private:
  bool (*interrupted_)();
  Job* outer_;
  std::chrono::steady_clock::time_point next_poll_;
  alignas(kCacheLine) std::atomic<bool> cancelled_{false};
};

// Throws Cancelled if the job should stop. It costs about 30 ns. Parallel loops call it before
// each item; call it yourself in anything that can run for more than 50 ms.
void check_cancelled();

// The cores that this process may use, which a container can set below what OpenMP sees.
void set_core_count(int cores);

// Narrows the loops that this thread starts (0 lifts the limit). Returns the previous limit.
int set_thread_limit(int limit);

// The most threads that a loop started here can get: 1 inside another loop or a forked child.
int max_threads();

// The threads worth waking for about this many arithmetic operations.
int threads_for(double operations);

namespace detail {

using ItemFunction = void (*)(const void* body, Index item, int worker);
void run_items(Index items, int threads, ItemFunction function, const void* body);

}  // namespace detail

// Calls body(item, worker) for each item in [0, items), with worker < threads. A loop inside
// another runs on its caller's thread. The first exception stops the loop and is rethrown.
template <class Body>
void parallel_for(Index items, int threads, const Body& body) {
  detail::run_items(
      items, threads,
      [](const void* erased, Index item, int worker) {
        (*static_cast<const Body*>(erased))(item, worker);
      },
      &body);
}

// Calls body(range, worker) for consecutive ranges of `block` indices that cover [0, count).
template <class Body>
void parallel_blocks(Index count, Index block, int threads, const Body& body) {
  parallel_for(ceil_div(count, block), threads, [&](Index item, int worker) {
    body(Range{item * block, std::min(count, (item + 1) * block)}, worker);
  });
}

// Enough parts to balance 64 cores, and few enough that merging them costs nothing.
inline constexpr Index kMaxSumParts = 256;

// Returns summarise(range, worker) merged over [0, count) by merge(left&, right&). The ranges,
// multiples of `block`, and the order of the merges depend on `count` and `block` alone.
// Lower `max_parts` when a summary is large.
template <class Summarise, class Merge>
auto parallel_sum(Index count, Index block, int threads, const Summarise& summarise,
                  const Merge& merge, Index max_parts = kMaxSumParts) {
  if (count <= block) return summarise(Range{0, count}, 0);
  const Index part_size = round_up(ceil_div(count, max_parts), block);
  const Index part_count = ceil_div(count, part_size);
  std::vector<std::optional<decltype(summarise(Range{}, 0))>> parts(part_count);

  // The parts are the leaves of a binary tree. Whichever child of a node finishes second merges
  // both, so merging is parallel too and only O(threads * log parts) summaries are alive.
  std::vector<std::atomic<bool>> sibling_done(part_count);
  parallel_blocks(count, part_size, threads, [&](Range range, int worker) {
    Index left = range.begin / part_size;
    parts[left].emplace(summarise(range, worker));
    for (Index width = 1; width < part_count; width *= 2) {
      left -= left % (2 * width);
      const Index right = left + width;
      if (right >= part_count) continue;
      if (!sibling_done[right].exchange(true, std::memory_order_acq_rel)) return;
      merge(*parts[left], *parts[right]);
      parts[right].reset();
    }
  });
  return std::move(*parts[0]);
}

// Scratch space for each worker of a loop, on separate cache lines.
template <class T>
class PerWorker {
 public:
  template <class... Arguments>
  explicit PerWorker(int threads, const Arguments&... arguments) {
    slots_.reserve(threads);
    for (int worker = 0; worker < threads; ++worker) slots_.push_back(Slot{T(arguments...)});
  }

  T& operator[](int worker) { return slots_[worker].value; }
  int size() const { return static_cast<int>(slots_.size()); }

 private:
  struct alignas(kCacheLine) Slot {
    T value;
  };

  std::vector<Slot> slots_;
};

}  // namespace fastml
