#pragma once

#include <cstddef>

#include "base/buffer.hpp"

namespace fastml {

// Starts to load memory into the second-level cache, which can wait for more lines than the first.
inline void prefetch(const void* start, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(start) + at, 0, 2);
  }
  // GCC deletes a call to any function that does nothing but prefetch.
  asm volatile("");
}

}  // namespace fastml
