// Parallel loops of a few microseconds each, as a tree has hundreds of.
// The rounds run on the leader of a crew (base/crew.hpp), whose helpers stay awake.
#pragma once

#include <functional>

#include "base/parallel.hpp"

namespace fastml::boosting {

// Calls `lead` on this thread, with a crew of up to `threads`.
void with_crew(int threads, const std::function<void()>& lead);

// The threads that a loop started here can get: 1 without a crew, and within one of its loops.
int crew_size();

// Those of them that are worth using for about this many operations.
inline int crew_threads_for(double operations) {
  // A microsecond or so of work repays handing it to a thread that is awake.
  constexpr double kOperationsPerThread = 3000;
  return static_cast<int>(std::clamp<double>(operations / kOperationsPerThread, 1, crew_size()));
}

namespace detail {
void share_items(Index items, int threads, fastml::detail::ItemFunction function, const void* body);
}

// Calls body(item, worker) for each item in [0, items). `worker` is below the size of the crew,
// and 0 if `threads`, which must come from crew_threads_for, is 1.
template <class Body>
void crew_for(Index items, int threads, const Body& body) {
  if (threads <= 1 || items <= 1) {
    for (Index item = 0; item < items; ++item) {
      if (item % 16 == 15) check_cancelled();
      body(item, 0);
    }
    return;
  }
  detail::share_items(
      items, threads,
      [](const void* erased, Index item, int worker) {
        (*static_cast<const Body*>(erased))(item, worker);
      },
      &body);
}

// Calls body(range, worker) for consecutive ranges of `block` indices that cover [0, count).
template <class Body>
void crew_blocks(Index count, Index block, int threads, const Body& body) {
  crew_for(ceil_div(count, block), threads, [&](Index item, int worker) {
    body(Range{item * block, std::min(count, (item + 1) * block)}, worker);
  });
}

}  // namespace fastml::boosting
