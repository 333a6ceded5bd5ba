#pragma once

#include <new>
#include <stdexcept>
#include <string>

#include "base/index.hpp"

namespace fastml {

// Reaches Python as ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// Reaches Python as MemoryError.
class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(double bytes)
      : message_("Could not allocate " + std::to_string(static_cast<Index>(bytes / 1e6)) +
                 " MB of working memory. Use fewer rows or columns.") {}

  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

// Unwinds a kernel after Ctrl-C, or after another thread of the same job has failed.
struct Cancelled {};

}  // namespace fastml
