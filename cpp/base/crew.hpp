// A crew is a leading thread and helpers that stay awake for it. The leader offers them the items
// of each parallel loop that it starts, takes whatever is left, and waits only for items that were
// begun. So a loop costs under a microsecond, several crews can work at once, and a helper that has
// lost its core to another process delays nobody. For base/parallel.cpp alone.
#pragma once

#include <exception>

#include "base/parallel.hpp"

namespace fastml {

class Crew {
 public:
  static constexpr int kItemBits = 26, kMaxSize = (1 << (64 - 2 * kItemBits)) - 1;
  static constexpr Index kMaxItems = (Index{1} << kItemBits) - 1;

  explicit Crew(int size) : shares_(size) {}

  int size() const { return static_cast<int>(shares_.size()); }
  // Runs a loop as worker 0, and rethrows the first exception of any worker.
  void lead(Index items, int threads, detail::ItemFunction function, const void* body);
  // Returns once the crew is dismissed.
  void help(int worker);
  void dismiss() { dismissed_.store(true, std::memory_order_relaxed); }

  std::atomic<bool> has_leader{false};

 private:
  // From the low end: the next item, the end, and the loop's threads. A worker starts on its own
  // share, which keeps its data in one cache from loop to loop.
  struct alignas(kCacheLine) Share {
    std::atomic<std::uint64_t> items{0};
  };
  // A helper reads `function` and `body` only while it holds an item, when they cannot change.
  struct alignas(kCacheLine) Loop {
    detail::ItemFunction function = nullptr;
    const void* body = nullptr;
    std::atomic<Index> finished{0};
  };

  Index take_items(int worker);
  template <class Work>
  void unless_failed(const Work& work) noexcept;

  std::vector<Share> shares_;
  std::atomic<bool> dismissed_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  Loop loop_;
};

}  // namespace fastml
