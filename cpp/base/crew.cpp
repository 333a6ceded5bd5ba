#include "base/crew.hpp"

#include <thread>

namespace fastml {
namespace {

// Spins at first, then offers its core to other processes, and at last sleeps.
template <class Condition, class Poll>
void wait_until(const Condition& holds, const Poll& poll) {
  constexpr Index kSpins = 2000, kYields = 20'000;
  for (Index tries = 0; !holds(); ++tries) {
    if (tries < kSpins) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    } else if (tries < kSpins + kYields) {
      poll();
      std::this_thread::yield();
    } else {
      poll();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
}

Index next_of(std::uint64_t share) { return share & Crew::kMaxItems; }
bool has_items(std::uint64_t share) { return next_of(share) < next_of(share >> Crew::kItemBits); }
int threads_of(std::uint64_t share) { return static_cast<int>(share >> 2 * Crew::kItemBits); }

}  // namespace

// The first exception is kept for the leader to throw.
template <class Work>
void Crew::unless_failed(const Work& work) noexcept {
  if (failed_.load(std::memory_order_relaxed)) return;
  try {
    work();
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

void Crew::lead(Index items, int threads, detail::ItemFunction function, const void* body) {
  loop_.function = function;
  loop_.body = body;
  loop_.finished.store(0, std::memory_order_relaxed);
  for (int worker = threads - 1; worker >= 0; --worker) {
    const std::uint64_t first = items * worker / threads, end = items * (worker + 1) / threads;
    shares_[worker].items.store(
        (static_cast<std::uint64_t>(threads) << kItemBits | end) << kItemBits | first,
        std::memory_order_release);
  }
  const Index by_others = items - take_items(0);
  // Only this thread may see Ctrl-C, but it must not leave while a helper runs `body`.
  wait_until([&] { return loop_.finished.load(std::memory_order_acquire) == by_others; },
             [&] { unless_failed(check_cancelled); });
  if (failed_.load(std::memory_order_relaxed)) std::rethrow_exception(failure_);
}

void Crew::help(int worker) {
  const auto is_dismissed = [&] { return dismissed_.load(std::memory_order_relaxed); };
  const auto has_work = [&] { return has_items(shares_[worker].items.load()); };
  while (!is_dismissed()) {
    wait_until([&] { return has_work() || is_dismissed(); }, check_cancelled);
    if (const Index done = take_items(worker)) {
      loop_.finished.fetch_add(done, std::memory_order_release);
    }
  }
}

Index Crew::take_items(int worker) {
  Index done = 0;
  const int threads = threads_of(shares_[worker].items.load(std::memory_order_relaxed));
  for (int step = 0; step < threads; ++step) {
    auto& items = shares_[(worker + step) % threads].items;
    // A helper that comes late may meet the next loop, which may have no place for it.
    for (std::uint64_t share = items.load(std::memory_order_relaxed);
         has_items(share) && worker < threads_of(share);) {
      if (!items.compare_exchange_weak(share, share + 1, std::memory_order_acquire)) continue;
      const Index item = next_of(share++);
      unless_failed([&] {
        if (item % 16 == 15) check_cancelled();
        loop_.function(loop_.body, item, worker);
      });
      ++done;
    }
  }
  return done;
}

}  // namespace fastml
