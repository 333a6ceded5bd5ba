#include "boosting/crew.hpp"

#include "base/nested.hpp"

namespace fastml::boosting {

void with_crew(int threads, const std::function<void()>& lead) {
  if (threads <= 1) return lead();
  parallel_crews(1, 1, threads, [&](Index, int) { lead(); });
}

int crew_size() { return leads_crew() ? max_threads() : 1; }

void detail::share_items(Index items, int threads, fastml::detail::ItemFunction function,
                         const void* body) {
  fastml::detail::run_items(items, threads, function, body);
}

}  // namespace fastml::boosting
