// Transposes a square of vectors in registers. For *.simd.cpp files only.
#pragma once

#include <utility>

#include "simd/vector.hpp"

namespace fastml::simd {
namespace {

// Cuts a and b into runs of `run` lanes, and takes the even ones (odd = 0) or the odd ones of each
// in turn.
template <int run, int odd, class V, int... lane>
FASTML_INLINE V interleave(V a, V b, std::integer_sequence<int, lane...>) {
  return __builtin_shufflevector(a, b,
                                 ((lane & ~run) + odd * run + (lane & run ? kLanesOf<V> : 0))...);
}

// Each round swaps one bit of the row with the same bit of the lane. Only the rounds of long runs
// cross the halves of a register, which is slow.
template <int run = 1, class V, int n>
FASTML_INLINE void transpose_square(V (&rows)[n]) {
  constexpr std::make_integer_sequence<int, n> kAll;
#pragma GCC unroll 16
  for (int i = 0; i < n; ++i) {
    if (i & run) continue;
    const V a = rows[i], b = rows[i + run];
    rows[i] = interleave<run, 0>(a, b, kAll);
    rows[i + run] = interleave<run, 1>(a, b, kAll);
  }
  if constexpr (2 * run < n) transpose_square<2 * run>(rows);
}

}  // namespace
}  // namespace fastml::simd
