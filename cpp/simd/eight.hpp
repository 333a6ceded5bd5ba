// Vectors of eight 32-bit integers that are gathered and compressed, for AVX2 and above.
//
// The instructions for gathering and AVX-512's for compressing are slow on many processors, so
// these use plain loads and a table. For *.simd.cpp files only.
#pragma once

#include "simd/vector.hpp"

#if defined(__AVX2__)
namespace fastml::simd {
namespace {

using Eight = Vec<std::uint32_t, 8>;

// For each byte, the places of its set bits.
struct BitPlaces {
  std::uint8_t of[256][8] = {};

  constexpr BitPlaces() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0, set = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) of[byte][set++] = bit;
      }
    }
  }
};
constexpr BitPlaces kBitPlaces;

FASTML_INLINE Eight load_eight(const std::uint32_t* from) {
  return (Eight)_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
}

FASTML_INLINE void store_eight(std::uint32_t* to, Eight values) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), (__m256i)values);
}

FASTML_INLINE unsigned bits_of(MaskOf<Eight> mask) { return _mm256_movemask_ps((__m256)mask); }

FASTML_INLINE Eight places_of(unsigned bits) {
  return (Eight)_mm256_cvtepu8_epi32(
      _mm_loadl_epi64(reinterpret_cast<const __m128i*>(kBitPlaces.of[bits])));
}

// Moves the lanes whose bits are set to the front. The others then repeat the first lane.
FASTML_INLINE Eight compress(Eight values, unsigned bits) {
  return (Eight)_mm256_permutevar8x32_epi32((__m256i)values, (__m256i)places_of(bits));
}

// Left to itself, GCC would load the indices as a vector, and then extract them.
FASTML_INLINE Index scalar(std::uint32_t index) {
  Index widened = index;
  asm("" : "+r"(widened));
  return widened;
}

FASTML_INLINE Eight gather_eight(const std::uint32_t* values, const std::uint32_t* indices) {
  const auto at = [=](int lane) { return _mm256_set1_epi32(values[scalar(indices[lane])]); };
  const auto four = [=](int first) {
    return _mm256_blend_epi32(_mm256_blend_epi32(at(first), at(first + 1), 0x22),
                              _mm256_blend_epi32(at(first + 2), at(first + 3), 0x88), 0xcc);
  };
  return (Eight)_mm256_blend_epi32(four(0), four(4), 0xf0);
}

struct EightPairs {
  Eight first, second;
};

// From an array of pairs of 32-bit integers.
FASTML_INLINE EightPairs gather_pairs(const void* pairs, const std::uint32_t* indices) {
  const auto at = [=](int lane) {
    long long pair;
    __builtin_memcpy(&pair, static_cast<const char*>(pairs) + 8 * scalar(indices[lane]), 8);
    return _mm256_set1_epi64x(pair);
  };
  const auto four = [=](int first) {
    return (__m256)_mm256_blend_epi32(_mm256_blend_epi32(at(first), at(first + 1), 0xcc),
                                      _mm256_blend_epi32(at(first + 4), at(first + 5), 0xcc), 0xf0);
  };
  const __m256 low = four(0), high = four(2);
  return {(Eight)_mm256_shuffle_ps(low, high, 0x88), (Eight)_mm256_shuffle_ps(low, high, 0xdd)};
}

}  // namespace
}  // namespace fastml::simd
#endif
