#include "tree/data/ranker.hpp"

#include <algorithm>
#include <bit>

#include "base/parallel.hpp"
#include "tree/data/radix_sort.hpp"

namespace fastml::tree {
namespace {

// Up to this many distinct values, the hash table stays in cache and is quick to give up on.
constexpr Index kMaxHashed = 2048;
constexpr Index kMinHashedRows = 32;
constexpr Index kMinRadixItems = 40;

constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
constexpr std::uint64_t kNanBits = std::uint64_t{0xfff8} << 48;

// Unsigned integers in the order of the values, with both zeros equal. The trailing zero bits
// of float32 values and of whole numbers survive, and the radix sort skips them.
std::uint64_t ordered_bits(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t negative = -(bits >> 63);
  return value != value ? kNanBits : kSign + (((bits & ~kSign) ^ negative) - negative);
}

}  // namespace

Code Ranker::rank(Index count, Code* codes) {
  const Index distinct = count < kMinHashedRows ? 0 : number_by_hashing(count, codes);
  if (distinct == 0) return rank_by_sorting(values_.data(), count, codes);
  ranks_.ensure(kMaxHashed);
  const Code present = rank_by_sorting(distinct_.data(), distinct, ranks_.data());
  for (Index i = 0; i < count; ++i) codes[i] = ranks_[codes[i]];
  return present;
}

// Numbers the bit patterns as they first appear and lists them in distinct_. Returns their count,
// or 0 if there are too many.
Index Ranker::number_by_hashing(Index count, Code* numbers) {
  const Index limit = std::min(kMaxHashed, count / 4);
  const Index slots = std::bit_ceil<std::uint64_t>(8 * limit);
  const int shift = std::countl_zero<std::uint64_t>(slots - 1);
  std::int16_t table[8 * kMaxHashed];
  std::fill_n(table, slots, -1);
  distinct_.ensure(limit);
  const auto bits = [](double value) { return std::bit_cast<std::uint64_t>(value); };

  Index distinct = 0;
  for (Index i = 0; i < count; ++i) {
    const std::uint64_t key = bits(values_[i]);
    Index slot = ((key ^ key >> 32) * 0x9e3779b97f4a7c15) >> shift;
    while (table[slot] >= 0 && bits(distinct_[table[slot]]) != key) slot = (slot + 1) & (slots - 1);
    if (table[slot] < 0) {
      if (distinct == limit) return 0;
      distinct_[distinct] = values_[i];
      table[slot] = static_cast<std::int16_t>(distinct++);
    }
    numbers[i] = table[slot];
  }
  return distinct;
}

// Sorts by the 32 highest bits that vary, which settle all but near ties, and then those ties.
Code Ranker::rank_by_sorting(const double* values, Index count, Code* codes) {
  items_.ensure(count);
  Key* sorted = items_.data();
  std::uint64_t lowest = UINT64_MAX, highest = 0, varying = 0;
  for (Index i = 0; i < count; ++i) {
    const std::uint64_t bits = sorted[i] = ordered_bits(values[i]);
    lowest = std::min(lowest, bits);
    highest = std::max(highest, bits);
    varying |= bits ^ sorted[0];
  }
  const int first_bit = varying ? std::countr_zero(varying) : 0;
  const int width = std::bit_width(highest - lowest), shift = std::max(first_bit, width - 32);
  for (Index i = 0; i < count; ++i) {
    sorted[i] = make_key(static_cast<Code>((sorted[i] - lowest) >> shift), i);
  }
  if (count < kMinRadixItems) {
    std::sort(sorted, sorted + count);
  } else {
    spare_.ensure(count);
    check_cancelled();
    sorted =
        radix_sort(sorted, spare_.data(), count, 32, width - shift, [](Key key) { return key; });
  }

  const auto bits_of = [values](Key key) { return ordered_bits(values[position_of(key)]); };
  Code rank = 0;
  if (shift == first_bit) {
    for (Index i = 0; i < count; ++i) {
      rank += i > 0 && code_of(sorted[i]) != code_of(sorted[i - 1]);
      codes[position_of(sorted[i])] = rank;
    }
    return rank + (highest != kNanBits);
  }
  for (Key *run = sorted, *end = sorted + count; run < end; ++rank) {
    Key* after = run + 1;
    while (after < end && code_of(*after) == code_of(*run)) ++after;
    if (after > run + 1 && !std::ranges::is_sorted(run, after, {}, bits_of)) {
      std::ranges::sort(run, after, {}, bits_of);
    }
    for (codes[position_of(*run++)] = rank; run < after; ++run) {
      rank += bits_of(run[0]) != bits_of(run[-1]);
      codes[position_of(*run)] = rank;
    }
  }
  return rank - (highest == kNanBits);
}

}  // namespace fastml::tree
