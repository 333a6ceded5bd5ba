// Transposes a square of vectors in registers. For *.simd.cpp files only.
#pragma once

#include <utility>

#include "simd/vector.hpp"

namespace fastml::simd {
namespace {

// The lanes of a and b in turn, starting at lane `first` of each.
template <int first, class V, int... lane>
FASTML_INLINE V interleave(V a, V b, std::integer_sequence<int, lane...>) {
  return __builtin_shufflevector(a, b, (first + lane / 2 + lane % 2 * kLanesOf<V>)...);
}

// Each round of interleaving rotates the bits of (row, lane) by one, so log2(n) rounds swap them.
template <class V, int n>
FASTML_INLINE void transpose_square(V (&rows)[n]) {
  constexpr std::make_integer_sequence<int, n> kAll;
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(n); ++round) {
    V next[n];
#pragma GCC unroll 8
    for (int i = 0; i < n / 2; ++i) {
      next[2 * i] = interleave<0>(rows[i], rows[i + n / 2], kAll);
      next[2 * i + 1] = interleave<n / 2>(rows[i], rows[i + n / 2], kAll);
    }
#pragma GCC unroll 16
    for (int i = 0; i < n; ++i) rows[i] = next[i];
  }
}

}  // namespace
}  // namespace fastml::simd
