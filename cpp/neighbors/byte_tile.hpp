// Exact dot products of byte vectors, with AVX-512 VNNI.
#pragma once

#include <cstdint>

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

// One instruction multiplies and adds this many bytes in each lane.
inline constexpr Index kByteGroup = 4;
inline constexpr Index kBytePanelRows = 64;
inline constexpr Index kByteTileQueries = 6;
inline constexpr int kLargestByte = 127;
// The instruction takes one operand without a sign, so the rows are stored with this added.
inline constexpr int kByteBias = 128;

struct ByteTile {
  // A multiple of kByteTileQueries.
  Index queries;
  Index panels;
  Index groups;
  // [query][group][kByteGroup]
  const std::int8_t* query_bytes;
  // For each query, -kByteBias times the sum of its bytes.
  const std::int32_t* corrections;
  // [panel][group][kBytePanelRows][kByteGroup]
  const std::uint8_t* row_bytes;
  float* out;
  Index out_stride;
};

// The routines are null below AVX-512, and `dot` needs Level::avx512_vnni.
struct ByteTable {
  struct Rounded {
    std::int32_t sum;
    std::int32_t squares;
    // The squared distance from the clamped vector, as a float sum.
    float squared_error;
  };

  // out = round(clamp(vector * scale))
  Rounded (*round)(const float* vector, Index count, float scale, std::int8_t* out);
  void (*dot)(const ByteTile&);

  static const ByteTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
