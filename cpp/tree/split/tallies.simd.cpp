#include "tree/split/tallies.hpp"

#include "simd/vector.hpp"

namespace fastml::tree {
namespace {

using namespace simd;

using Tallies = Vec<Tally>;
using Doubles = Vec<double>;
constexpr int kWide = kLanes<Tally>;
constexpr Tally kField = kMaxTallyWeight;

// Under the exponent of 2^52, a double's low bits are a whole number.
FASTML_INLINE Doubles field(Tallies tallies, int index) {
  return (Doubles)((tallies >> index * kTallyBits & kField) | Tally{0x433} << 52) - 0x1p52;
}

Tally sum_flagged(const std::uint64_t* words, int bit, const Tally* tallies, Index count) {
  const Tallies mask = broadcast(std::uint64_t{1} << bit);
  Tallies sum{};
  for (Index first = 0; first < count; first += 8) {
    for (Index i = first; i < first + 8; i += kWide) {
      sum += load(tallies + i) & (Tallies)((load(words + i) & mask) == mask);
    }
  }
  return reduce_sum(sum);
}

void sum_bins(const Code* codes, const Tally* tallies, Index count, Code low, int shift, Index bins,
              Tally before, Tally* lefts) {
  // A run of rows in one bin waits on each store, so many rows fill several copies in turn.
  const Index stride = (bins + kWide - 1) / kWide * kWide, apart = count >= 8 * bins ? stride : 0;
  for (Index b = 0; b < stride + 3 * apart; b += kWide) {
    store(lefts + b, Tallies{});
    // A call of memset costs more than these few stores.
    asm("");
  }
  Tally* const copies[4] = {lefts, lefts + apart, lefts + 2 * apart, lefts + 3 * apart};
  Index i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int k = 0; k < 4; ++k) {
      Code code = codes[i + k];
      // In a vector, GCC would spend longer on extracting the bins.
      asm("" : "+r"(code));
      copies[k][(code - low) >> shift] += tallies[i + k];
    }
  }
  for (; i < count; ++i) lefts[(codes[i] - low) >> shift] += tallies[i];
  for (Index b = 0; b < apart; b += kWide) {
    store(lefts + b,
          load(lefts + b) + load(copies[1] + b) + load(copies[2] + b) + load(copies[3] + b));
  }
  for (Index b = 0; b < stride; b += kWide) {
    for (int k = 0; k < kWide; ++k) lefts[b + k] = before += lefts[b + k];
  }
}

TallyCut best_cut(const TallyNode& node, TallyLimits limits, const Tally* lefts, Index count,
                  double to_beat, double* gains) {
  const double all = weight_of(node.total), all_ones = ones_of(node.total),
               all_rows = rows_of(node.total), scale = node.scale;
  // An empty side gains 0 / 0, and max passes over NaN.
  const bool has_limits = limits.min_rows > 1 || limits.min_weight > 1;
  Doubles top = broadcast(-1.0);
  for (Index i = 0; i < count; i += kWide) {
    const Tallies left = load(lefts + i);
    const Doubles weight = field(left, 0), rest = all - weight;
    const Doubles excess = field(left, 1) * all - weight * all_ones;
    Doubles gain = scale * excess * excess / (weight * rest);
    if (has_limits) {
      const Doubles rows = field(left, 2);
      const auto valid = (min(weight, rest) >= limits.min_weight) &
                         (min(rows, all_rows - rows) >= limits.min_rows);
      gain = valid ? gain : broadcast(-1.0);
    }
    store(gains + i, gain);
    top = max(gain, top);
  }
  const double best = reduce_max(top);
  if (!(best >= 0 && best > to_beat)) return {0, -1};
  const Doubles tied = broadcast(max(best - node.tolerance, 0.0));
  for (Index i = 0;; i += kWide) {
    if (const unsigned ties = less_equal_bits(tied, load(gains + i))) {
      return {best, i + __builtin_ctz(ties)};
    }
  }
}

// The gain is convex in the weights of the two classes on the left, and within a bin those lie in
// a rectangle. So no cut beats all four corners, of which the first belongs to the bin before.
Index list_promising(const TallyNode& node, const Tally* lefts, Index bins, double floor,
                     std::uint32_t* listed) {
  const double all = weight_of(node.total), all_ones = ones_of(node.total);
  const double bar = floor / node.scale;
  const auto margin = [&](Doubles weight, Doubles ones) {
    const Doubles excess = ones * all - weight * all_ones;
    return excess * excess - bar * max(weight * (all - weight), broadcast(1.0));
  };
  Index count = 0;
  for (Index first = 0; first < bins; first += 64) {
    const Index size = min<Index>(64, bins - first);
    std::uint64_t promising = 0;
    for (Index b = 0; b < size; b += kWide) {
      const Tallies from = load(lefts + first + b - 1), to = load(lefts + first + b);
      const Doubles start = field(from, 0), start_ones = field(from, 1);
      const Doubles end = field(to, 0), end_ones = field(to, 1), ones = end_ones - start_ones;
      const Doubles best = max(max(margin(start + ones, end_ones), margin(end - ones, start_ones)),
                               margin(end, end_ones));
      const unsigned is_empty = less_equal_bits(end, start);
      promising |= std::uint64_t{less_equal_bits(Doubles{}, best) & ~is_empty} << b;
    }
    for (promising &= UINT64_MAX >> (64 - size); promising != 0; promising &= promising - 1) {
      listed[count++] = static_cast<std::uint32_t>(first + __builtin_ctzll(promising));
    }
  }
  return count;
}

}  // namespace

constinit const TallyRoutines TallyRoutines::FASTML_SIMD_LEVEL{
    tree::sum_flagged, tree::sum_bins, tree::best_cut, tree::list_promising};

}  // namespace fastml::tree
