#pragma once

#include "base/parallel.hpp"

namespace fastml {

// Narrows the loops that this thread starts, while it lives.
class ThreadLimit {
 public:
  explicit ThreadLimit(Index limit)
      : previous_(set_thread_limit(static_cast<int>(std::min<Index>(limit, max_threads())))) {}
  ~ThreadLimit() { set_thread_limit(previous_); }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int previous_;
};

}  // namespace fastml
