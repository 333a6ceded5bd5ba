// Finds out how a job would scale on more cores than the machine has.
//
// During a rehearsal, the thread that began it is told that there are `threads`. It runs the items
// of each loop one after another, and books each on whichever pretended worker is free first. That
// gives the job's time if threads cost nothing to wake and never wait for memory.
#pragma once

#include "base/parallel.hpp"

namespace fastml {

// Seconds of this thread's CPU time.
struct RehearsalTimes {
  double total = 0;
  // Outside all loops of several threads, and the part of that which is outside kernels too.
  double serial = 0, outside_kernels = 0;
  // The most that one item spent outside loops of its own.
  double longest_task = 0;
  // What the job would take.
  double span = 0;
  Index loops = 0;
};

class Rehearsal {
 public:
  explicit Rehearsal(int threads);

  int threads() const { return threads_; }
  void run(Index items, int threads, detail::ItemFunction function, const void* body);
  // Books the time since the last call, as spent inside a kernel or outside.
  void lap(bool in_kernel);
  const RehearsalTimes& times() const { return times_; }

 private:
  // What the innermost running item has taken, with its loops and without.
  struct Task {
    double span = 0, own = 0;
  };

  int threads_;
  double last_reading_, cost_of_reading_;
  Task* task_ = nullptr;
  RehearsalTimes times_;
};

// Both are for the calling thread, outside any kernel.
void begin_rehearsal(int threads);
RehearsalTimes end_rehearsal();

}  // namespace fastml
