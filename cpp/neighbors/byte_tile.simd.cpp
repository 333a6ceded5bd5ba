#include "neighbors/byte_tile.hpp"

#include "simd/vector.hpp"

namespace fastml::simd {

#if defined(__AVX512F__)

namespace {

using Ints = Vec<std::int32_t>;
constexpr int kWidth = kLanes<float>;
constexpr int kVectors = kBytePanelRows / kWidth;

ByteTable::Rounded round_to_bytes(const float* vector, Index count, float scale, std::int8_t* out) {
  const Vec<float> bound = broadcast(float{kLargestByte});
  Ints sums{}, squares{};
  Vec<float> errors{};
  for (Index i = 0; i < count; i += kWidth) {
    const Index used = min<Index>(count - i, kWidth);
    const Vec<float> clamped = min(max(load_first(vector + i, used) * scale, -bound), bound);
    const Ints rounded = (Ints)_mm512_maskz_cvtps_epi32(0xffff, clamped);
    const Vec<float> error = clamped - __builtin_convertvector(rounded, Vec<float>);
    sums += rounded;
    squares += rounded * rounded;
    errors += error * error;
    _mm512_mask_cvtepi32_storeu_epi8(out + i, (1u << used) - 1, (__m512i)rounded);
  }
  return {reduce_sum(sums), reduce_sum(squares), reduce_sum(errors)};
}

[[gnu::target("avx512vnni"), gnu::noinline]] void dot_registers(const ByteTile& tile, Index query,
                                                                const std::uint8_t* rows,
                                                                float* out) {
  const Index depth = tile.groups * kByteGroup;
  const std::int8_t* bytes = tile.query_bytes + query * depth;
  Ints sums[kByteTileQueries * kVectors];
#pragma GCC unroll 24
  for (int at = 0; at < kByteTileQueries * kVectors; ++at) {
    sums[at] = broadcast(tile.corrections[query + at / kVectors]);
  }
  for (Index k = 0; k < depth; k += kByteGroup, rows += kBytePanelRows * kByteGroup) {
#pragma GCC unroll 24
    for (int at = 0; at < kByteTileQueries * kVectors; ++at) {
      std::int32_t group;
      __builtin_memcpy(&group, bytes + at / kVectors * depth + k, sizeof group);
      sums[at] = (Ints)_mm512_dpbusd_epi32((__m512i)sums[at],
                                           (__m512i)load(rows + at % kVectors * kVectorBytes),
                                           _mm512_set1_epi32(group));
    }
  }
  const Index stride = tile.out_stride;
#pragma GCC unroll 24
  for (int at = 0; at < kByteTileQueries * kVectors; ++at) {
    store(out + (query + at / kVectors) * stride + at % kVectors * kWidth,
          __builtin_convertvector(sums[at], Vec<float>));
  }
}

void dot_tile(const ByteTile& tile) {
  for (Index panel = 0; panel < tile.panels; ++panel) {
    const std::uint8_t* rows = tile.row_bytes + panel * tile.groups * kBytePanelRows * kByteGroup;
    for (Index query = 0; query < tile.queries; query += kByteTileQueries) {
      dot_registers(tile, query, rows, tile.out + panel * kBytePanelRows);
    }
  }
}

}  // namespace

constinit const ByteTable ByteTable::FASTML_SIMD_LEVEL{round_to_bytes, dot_tile};

#else

constinit const ByteTable ByteTable::FASTML_SIMD_LEVEL{};

#endif

}  // namespace fastml::simd
