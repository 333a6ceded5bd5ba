#include "tree/split/routines.hpp"

#include "simd/eight.hpp"

namespace fastml::tree {
namespace {

using namespace simd;

constexpr int kIntLanes = kLanes<std::int32_t>;
constexpr Index kSmallSortLimit = 8 * kIntLanes;
static_assert(kSmallSortLimit <= 1 << kSmallSortPositionBits);

// Each key's place is the number of smaller keys. That is quadratic, but has no branch to miss.
void sort_small(const Code* codes, Index count, Code low, Key* sorted) {
  using Ints = Vec<std::int32_t>;
  alignas(kVectorBytes) std::int32_t keys[kSmallSortLimit], places[kSmallSortLimit];
  Ints lanes;
  for (int lane = 0; lane < kIntLanes; ++lane) lanes[lane] = lane;
  for (int i = 0; i < count; i += kIntLanes) {
    const Ints positions = lanes + i;
    const Ints packed = (Ints)((load(codes + i) - low) << kSmallSortPositionBits) | positions;
    store(keys + i, positions < static_cast<int>(count) ? packed : broadcast<int>(INT32_MAX));
  }
  for (int i = 0; i < count; i += kIntLanes) {
    const Ints own = load(keys + i);
    Ints smaller[4] = {};
    for (int j = 0; j < count; j += 4) {
      for (int chain = 0; chain < 4; ++chain) {
#if defined(__AVX512F__)
        smaller[chain] = own > keys[j + chain] ? smaller[chain] + 1 : smaller[chain];
#else
        smaller[chain] -= own > keys[j + chain];
#endif
      }
    }
    store(places + i, (smaller[0] + smaller[1]) + (smaller[2] + smaller[3]));
  }
  for (Index i = 0; i < count; ++i) sorted[places[i]] = make_key(codes[i], i);
}

CodeRange range_of(const Code* codes, Index count) {
  Vec<Code> low = broadcast(codes[0]), high = low;
  Index i = 0;
  for (; i + kIntLanes <= count; i += kIntLanes) {
    low = min(low, load(codes + i));
    high = max(high, load(codes + i));
  }
  CodeRange range{reduce_min(low), reduce_max(high)};
  for (; i < count; ++i) range = {min(range.low, codes[i]), max(range.high, codes[i])};
  return range;
}

#if defined(__AVX2__)
void list_within(const Code* codes, Index count, CodeRange range, std::uint32_t* positions) {
  for (Index i = 0; i < count; i += 8) {
    // Codes past the end can only add to the garbage.
    const unsigned bits = bits_of(load_eight(codes + i) - range.low <= range.high - range.low);
    store_eight(positions, places_of(bits) + static_cast<std::uint32_t>(i));
    positions += __builtin_popcount(bits);
  }
}

Parting part_rows(const Row* rows, const Code* codes, Index count, Sides sides, Row* left,
                  Row* right) {
  Eight highest{}, lowest = ~Eight{}, highest_rows{}, lowest_rows{};
  Index left_rows = 0;
  const auto part = [&](Index i, Eight row, Eight code, unsigned present) {
    const Eight after = code - (sides.cut + 1);
    highest = max(highest, after);
    lowest = min(lowest, after);
    highest_rows = highest == after ? row : highest_rows;
    lowest_rows = lowest == after ? row : lowest_rows;
    const unsigned bits = bits_of((code <= sides.cut) | (code == sides.also_left)) & present;
    store_eight(left + left_rows, compress(row, bits));
    store_eight(right + (i - left_rows), compress(row, bits ^ present));
    left_rows += __builtin_popcount(bits);
  };
  Index i = 0;
  for (; i + 8 < count; i += 8) part(i, load_eight(rows + i), load_eight(codes + i), 255);
  // The lanes past the end repeat the first row.
  const auto inside = Eight{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<std::uint32_t>(count - i);
  const auto last = [&](const std::uint32_t* from) {
    const auto own = _mm256_maskload_epi32(reinterpret_cast<const int*>(from + i), (__m256i)inside);
    return inside ? (Eight)own : from[0] - Eight{};
  };
  part(i, last(rows), last(codes), bits_of(inside));

  const auto key = [](Eight codes, Eight own_rows, Code code) {
    return make_key(code, own_rows[__builtin_ctz(bits_of(codes == code))]);
  };
  return {left_rows, key(highest, highest_rows, reduce_max(highest)),
          key(lowest, lowest_rows, reduce_min(lowest))};
}
#else
void list_within(const Code* codes, Index count, CodeRange range, std::uint32_t* positions) {
  for (Index i = 0; i < count; ++i) {
    *positions = static_cast<std::uint32_t>(i);
    positions += codes[i] - range.low <= range.high - range.low;
  }
}

Parting part_rows(const Row* rows, const Code* codes, Index count, Sides sides, Row* left,
                  Row* right) {
  Parting parting{0, 0, UINT64_MAX};
  for (Index i = 0; i < count; ++i) {
    const Key key = make_key(codes[i] - sides.cut - 1, rows[i]);
    parting.below = max(parting.below, key);
    parting.above = min(parting.above, key);
    left[parting.left_rows] = right[i - parting.left_rows] = rows[i];
    parting.left_rows += (codes[i] <= sides.cut) | (codes[i] == sides.also_left);
  }
  return parting;
}
#endif

void rank_distinct(const double* keys, Index count, std::uint32_t* places) {
  for (Index i = 0; i < count; i += kLanes<double>) {
    const Vec<double> own = load(keys + i);
    MaskOf<Vec<double>> smaller{};
    for (Index j = 0; j < count; ++j) smaller -= keys[j] < own;
    for (int lane = 0; lane < kLanes<double>; ++lane) places[i + lane] = smaller[lane];
  }
}

void read_flag(const std::uint64_t* words, int bit, Code common, Index count, Code* codes) {
  for (Index i = 0; i < count; i += 8) {
    for (int k = 0; k < 8; ++k)
      codes[i + k] = (static_cast<Code>(words[i + k] >> bit) & 1) ^ common;
  }
}

FlagSums sum_flagged(const std::uint64_t* words, int bit, const double* weights,
                     const double* amounts, Index count) {
  using Words = Vec<std::uint64_t>;
  Vec<double> weight{}, sum{};
  Words rows{};
  for (Index i = 0; i < count; i += kLanes<double>) {
#if defined(__AVX512F__)
    const __mmask8 set =
        _mm512_test_epi64_mask((__m512i)load(words + i), _mm512_set1_epi64(1ull << bit));
    weight = _mm512_mask_add_pd(weight, set, weight, load(weights + i));
    sum = _mm512_mask_add_pd(sum, set, sum, load(amounts + i));
    rows = (Words)_mm512_mask_add_epi64((__m512i)rows, set, (__m512i)rows, _mm512_set1_epi64(1));
#else
    const Words mask = -(load(words + i) >> bit & 1);
    weight += (Vec<double>)((Words)load(weights + i) & mask);
    sum += (Vec<double>)((Words)load(amounts + i) & mask);
    rows -= mask;
#endif
  }
  return {reduce_sum(weight), reduce_sum(sum), static_cast<Index>(reduce_sum(rows))};
}

// The bits of each byte, as zeros and ones.
struct ByteBits {
  alignas(64) double of[256][8] = {};

  constexpr ByteBits() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0; bit < 8; ++bit) of[byte][bit] = byte >> bit & 1;
    }
  }
};
constexpr ByteBits kByteBits;

// Here a lane is a flag, and not a row. Blocks keep the rounding errors from piling up.
void sum_flag_run(const std::uint64_t* words, int first_bit, const Row* rows, const double* weights,
                  const double* amounts, Index count, FlagSums* sums) {
  constexpr int kWide = kLanes<double>, kVectors = kFlagRun / kWide;
  constexpr Index kBlockRows = 512;
  double totals[3][kFlagRun] = {};
  for (Index i = 0; i < count;) {
    Vec<double> weight[kVectors] = {}, sum[kVectors] = {}, set[kVectors] = {};
    for (const Index end = min(i + kBlockRows, count); i < end; ++i) {
      const std::uint64_t run = words[rows[i]] >> first_bit;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const Vec<double> bits = load(kByteBits.of[run >> (v * kWide & ~7) & 255] + v * kWide % 8);
        weight[v] += bits * weights[i];
        sum[v] += bits * amounts[i];
        set[v] += bits;
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      store(totals[0] + v * kWide, load(totals[0] + v * kWide) + weight[v]);
      store(totals[1] + v * kWide, load(totals[1] + v * kWide) + sum[v]);
      store(totals[2] + v * kWide, load(totals[2] + v * kWide) + set[v]);
    }
  }
  for (int flag = 0; flag < kFlagRun; ++flag) {
    sums[flag] = {totals[0][flag], totals[1][flag], static_cast<Index>(totals[2][flag])};
  }
}

}  // namespace

constinit const Routines Routines::FASTML_SIMD_LEVEL{
    kSmallSortLimit, tree::sort_small, tree::range_of,    tree::list_within, tree::rank_distinct,
    tree::part_rows, tree::read_flag,  tree::sum_flagged, tree::sum_flag_run};

}  // namespace fastml::tree
