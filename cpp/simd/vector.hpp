// Portable vectors, as wide as the level being compiled. For *.simd.cpp files only.
//
// Everything here has internal linkage, so that the linker cannot swap one level's copy for
// another's. For the same reason those files use raw pointers and nothing of the standard library
// that generates code; the build checks this.
#pragma once

#ifndef FASTML_SIMD_LEVEL
#error "simd/vector.hpp belongs in *.simd.cpp files"
#endif

#include <cstdint>
#include <type_traits>

#include "base/index.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define FASTML_INLINE [[gnu::always_inline]] inline

namespace fastml::simd {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
[[maybe_unused]] constexpr int kVectorRegisters = 32;
#else
[[maybe_unused]] constexpr int kVectorRegisters = 16;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int lanes>
struct VectorType {
  typedef T Type __attribute__((vector_size(lanes * sizeof(T))));
};

template <class T, int lanes = kLanes<T>>
using Vec = typename VectorType<T, lanes>::Type;

template <class V>
using LaneOf = std::remove_cvref_t<decltype(V{}[0])>;

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(LaneOf<V>);

// What a comparison gives: integers of the same width, all ones where it holds.
template <class V>
using MaskOf = decltype(V{} < V{});

template <class T>
constexpr T kInfinity = static_cast<T>(__builtin_inf());

template <class T>
FASTML_INLINE Vec<T> broadcast(T value) {
  return value - Vec<T>{};
}

template <class T>
FASTML_INLINE Vec<T> load(const T* from) {
  Vec<T> vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

// Loads kLanes<To> values and converts them, as from float to double.
template <class To, class From>
FASTML_INLINE Vec<To> load_as(const From* from) {
#if defined(__AVX2__)
  // GCC 12 would convert the two halves separately.
  if constexpr (std::is_same_v<To, double> && std::is_same_v<From, float>) {
#if defined(__AVX512F__)
    return _mm512_maskz_cvtps_pd(0xff, _mm256_loadu_ps(from));
#else
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#endif
  }
#endif
  Vec<From, kLanes<To>> vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return __builtin_convertvector(vector, Vec<To>);
}

template <class T>
FASTML_INLINE void store(T* to, Vec<T> vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

// Loads `count` <= kLanes values, reads nothing beyond them, and sets the other lanes to `fill`.
template <class T>
FASTML_INLINE Vec<T> load_first(const T* from, Index count, T fill = 0) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<T, float>) {
    return _mm512_mask_loadu_ps(broadcast(fill), (1u << count) - 1, from);
  } else if constexpr (std::is_same_v<T, double>) {
    return _mm512_mask_loadu_pd(broadcast(fill), (1u << count) - 1, from);
  }
#endif
  Vec<T> vector;
  for (int lane = 0; lane < kLanes<T>; ++lane) vector[lane] = lane < count ? from[lane] : fill;
  return vector;
}

template <class T>
FASTML_INLINE void store_first(T* to, Index count, Vec<T> vector) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<T, float>) {
    return _mm512_mask_storeu_ps(to, (1u << count) - 1, vector);
  } else if constexpr (std::is_same_v<T, double>) {
    return _mm512_mask_storeu_pd(to, (1u << count) - 1, vector);
  }
#endif
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) to[lane] = vector[lane];
  }
}

// min and max take scalars too, and give b if either is NaN. Left to itself, GCC 12 may compare
// and blend, at twice the cost.
template <class V>
FASTML_INLINE V min(V a, V b) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm512_maskz_min_ps(0xffff, a, b);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm512_maskz_min_pd(0xff, a, b);
#elif defined(__AVX2__)
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm256_min_ps(a, b);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm256_min_pd(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
FASTML_INLINE V max(V a, V b) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm512_maskz_max_ps(0xffff, a, b);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm512_maskz_max_pd(0xff, a, b);
#elif defined(__AVX2__)
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm256_max_ps(a, b);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm256_max_pd(a, b);
#endif
  return a > b ? a : b;
}

template <class V>
FASTML_INLINE V abs(V vector) {
  return (V)((MaskOf<V>)vector & ~(MaskOf<V>)(-V{}));
}

template <class V>
FASTML_INLINE V sqrt(V vector) {
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    if constexpr (sizeof(LaneOf<V>) == 4) {
      vector[lane] = __builtin_sqrtf(vector[lane]);
    } else {
      vector[lane] = __builtin_sqrt(vector[lane]);
    }
  }
  return vector;
}

// Combines all lanes pairwise, in a fixed order.
template <class V, class Combine>
FASTML_INLINE LaneOf<V> reduce(V vector, Combine combine) {
  if constexpr (kLanesOf<V> == 2) {
    return combine(vector[0], vector[1]);
  } else {
    Vec<LaneOf<V>, kLanesOf<V> / 2> halves[2];
    __builtin_memcpy(halves, &vector, sizeof vector);
    return reduce(combine(halves[0], halves[1]), combine);
  }
}

template <class V>
FASTML_INLINE LaneOf<V> reduce_sum(V vector) {
  return reduce(vector, [](auto a, auto b) { return a + b; });
}

template <class V>
FASTML_INLINE LaneOf<V> reduce_min(V vector) {
  return reduce(vector, [](auto a, auto b) { return min(a, b); });
}

template <class V>
FASTML_INLINE LaneOf<V> reduce_max(V vector) {
  return reduce(vector, [](auto a, auto b) { return max(a, b); });
}

// Bit i is set where a[i] <= b[i], for full vectors of float or double.
template <class V>
FASTML_INLINE unsigned less_equal_bits(V a, V b) {
  [[maybe_unused]] constexpr bool kSingle = sizeof(LaneOf<V>) == 4;
#if defined(__AVX512F__)
  if constexpr (kSingle) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
  } else {
    return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
  }
#elif defined(__AVX2__)
  return kSingle ? _mm256_movemask_ps((__m256)(a <= b)) : _mm256_movemask_pd((__m256d)(a <= b));
#elif defined(__x86_64__)
  return kSingle ? _mm_movemask_ps((__m128)(a <= b)) : _mm_movemask_pd((__m128d)(a <= b));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanesOf<V>; ++lane) bits |= unsigned{a[lane] <= b[lane]} << lane;
  return bits;
#endif
}

// values[i] = function(values[i]), a vector at a time. The tail takes the same arithmetic, so a
// result does not depend on where its value stands.
template <class T, class Function>
FASTML_INLINE void transform(T* values, Index count, Function function) {
  Index i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) store(values + i, function(load(values + i)));
  if (i < count) store_first(values + i, count - i, function(load_first(values + i, count - i)));
}

}  // namespace
}  // namespace fastml::simd
