#pragma once

#include <cstdint>

namespace fastml {

// Every count and offset is signed and 64 bits wide.
using Index = std::int64_t;

// Internal linkage keeps these safe to call from *.simd.cpp files.
static constexpr Index ceil_div(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}
static constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
};

}  // namespace fastml
