// One step of each fold over the columns of two rows. For *.simd.cpp files only.
#pragma once

#include "simd/vector.hpp"

namespace fastml::simd {
namespace {

struct Dot {
  template <class V>
  FASTML_INLINE static V step(V sum, V a, V b) {
    return sum + a * b;
  }
};

struct SquaredDistance {
  template <class V>
  FASTML_INLINE static V step(V sum, V a, V b) {
    return sum + (a - b) * (a - b);
  }
};

struct Manhattan {
  template <class V>
  FASTML_INLINE static V step(V sum, V a, V b) {
    return sum + abs(a - b);
  }
};

struct Chebyshev {
  template <class V>
  FASTML_INLINE static V step(V largest, V a, V b) {
    return max(largest, abs(a - b));
  }
};

}  // namespace
}  // namespace fastml::simd
