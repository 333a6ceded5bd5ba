#include "base/rehearsal.hpp"

#include <ctime>

namespace fastml {
namespace {

double cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

}  // namespace

Rehearsal::Rehearsal(int threads) : threads_(threads) {
  constexpr int kReadings = 1000;
  const double start = cpu_seconds();
  for (int i = 0; i < kReadings; ++i) last_reading_ = cpu_seconds();
  cost_of_reading_ = (last_reading_ - start) / kReadings;
}

void Rehearsal::lap(bool in_kernel) {
  const double before = std::exchange(last_reading_, cpu_seconds());
  const double seconds = std::max(last_reading_ - before - cost_of_reading_, 0.0);
  times_.total += seconds;
  if (task_) {
    task_->span += seconds;
    task_->own += seconds;
    return;
  }
  times_.span += seconds;
  times_.serial += seconds;
  if (!in_kernel) times_.outside_kernels += seconds;
}

void Rehearsal::run(Index items, int threads, detail::ItemFunction function, const void* body) {
  lap(true);
  ++times_.loops;
  struct Restore {
    Task *&current, *outer;
    ~Restore() { current = outer; }
  } restore{task_, task_};
  std::vector<double> busy_until(threads);
  for (Index item = 0; item < items; ++item) {
    const auto worker = std::ranges::min_element(busy_until);
    Task task;
    task_ = &task;
    check_cancelled();
    function(body, item, static_cast<int>(worker - busy_until.begin()));
    lap(true);
    *worker += task.span;
    times_.longest_task = std::max(times_.longest_task, task.own);
  }
  (restore.outer ? restore.outer->span : times_.span) += std::ranges::max(busy_until);
}

}  // namespace fastml
