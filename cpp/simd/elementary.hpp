// Elementary functions on vectors of float or double. For *.simd.cpp files only.
#pragma once

#include "simd/vector.hpp"

namespace fastml::simd {
namespace {

template <class T>
struct ExpConstants;

template <>
struct ExpConstants<float> {
  static constexpr int kMantissaBits = 23;
  static constexpr int kDegree = 7;
  static constexpr float kLowest = -86.5f;
  static constexpr float kHighest = 89.0f;
  static constexpr float kLn2High = 0x1.62e4p-1f;
  static constexpr float kLn2Low = 0x1.7f7d1cp-20f;
};

template <>
struct ExpConstants<double> {
  static constexpr int kMantissaBits = 52;
  static constexpr int kDegree = 13;
  static constexpr double kLowest = -707.5;
  static constexpr double kHighest = 710.0;
  static constexpr double kLn2High = 0x1.62e42feep-1;
  static constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
};

// 1/term! + r/(term+1)! + ..., up to the degree that reaches rounding error for |r| <= ln(2)/2.
template <int term, class V>
FASTML_INLINE V exp_series_from(V r, double factorial = 1) {
  const V coefficient = broadcast(static_cast<LaneOf<V>>(1 / factorial));
  if constexpr (term == ExpConstants<LaneOf<V>>::kDegree) {
    return coefficient;
  } else {
    return exp_series_from<term + 1>(r, factorial * (term + 1)) * r + coefficient;
  }
}

// e^x = 2^n e^r with n = round(x / ln 2), to two units in the last place. Results too small to be
// normal numbers become 0, which also spares later arithmetic the cost of denormals.
// Taking several vectors in step hides the latency of the series.
template <class V, int count>
FASTML_INLINE void exp_each(V (&x)[count]) {
  using T = LaneOf<V>;
  using Constants = ExpConstants<T>;
  using Bits = Vec<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
  // Adding this leaves the nearest integer in the low bits of the mantissa.
  constexpr T kRounder = T{1.5} * (std::uint64_t{1} << Constants::kMantissaBits);

  V shifted[count], r[count], series[count];
  double factorial = 1;
#pragma GCC unroll 16
  for (int term = 2; term <= Constants::kDegree; ++term) factorial *= term;
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i) {
    const V clamped = min(broadcast(Constants::kHighest), max(broadcast(Constants::kLowest), x[i]));
    shifted[i] = clamped * T(1.4426950408889634) + kRounder;
    const V n = shifted[i] - kRounder;
    r[i] = clamped - n * Constants::kLn2High - n * Constants::kLn2Low;
    series[i] = broadcast(static_cast<T>(2 / factorial));
  }
#pragma GCC unroll 16
  for (int term = Constants::kDegree; term > 0; --term) {
    factorial /= term;
#pragma GCC unroll 16
    for (int i = 0; i < count; ++i) series[i] = series[i] * r[i] + static_cast<T>(2 / factorial);
  }
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i) {
    // The series is of 2 e^r, since 2^n itself overflows for the largest n with a finite result.
    const Bits exponent = (Bits)shifted[i] << Constants::kMantissaBits;
    const V half_scale = (V)(exponent + (Bits)broadcast(T{0.5}));
    x[i] = x[i] < Constants::kLowest ? V{} : series[i] * half_scale;
  }
}

template <class V>
FASTML_INLINE V exp(V x) {
  V values[] = {x};
  exp_each(values);
  return values[0];
}

template <class V>
FASTML_INLINE V tanh(V x) {
  using T = LaneOf<V>;
  // tanh |x| = -m / (m + 2) with m = e^y - 1, y = -2|x|. Near 0 the series avoids the cancellation.
  const V y = abs(x) * T{-2};
  const V m = y > T(-0.34) ? y * exp_series_from<1>(y) : exp(y) - T{1};
  const V magnitude = -m / (m + T{2});
  return x < T{0} ? -magnitude : magnitude;
}

}  // namespace
}  // namespace fastml::simd
