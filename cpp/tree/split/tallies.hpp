// Two classes with whole weights, as in a bootstrap, need no floating-point sums. A *tally* packs
// the weight of some rows, the weight of those in the second class, and their number into one
// integer, so one addition takes a row, and the sums are exact in any order.
#pragma once

#include "simd/dispatch.hpp"
#include "tree/data/types.hpp"

namespace fastml::tree {

using Tally = std::uint64_t;

inline constexpr int kTallyBits = 21;
inline constexpr Index kMaxTallyWeight = (Index{1} << kTallyBits) - 1;

static constexpr Index weight_of(Tally tally) { return tally & kMaxTallyWeight; }
static constexpr Index ones_of(Tally tally) { return tally >> kTallyBits & kMaxTallyWeight; }
static constexpr Index rows_of(Tally tally) { return tally >> 2 * kTallyBits; }

// With S = ones * total weight - weight * total ones, a side gains
// scale * S^2 / (weight * (total weight - weight)).
struct TallyNode {
  // One for each row.
  const Tally* tallies;
  Tally total;
  double scale, tolerance;
};

struct TallyLimits {
  // Each at least 1.
  double min_rows, min_weight;
};

struct TallyCut {
  double gain;
  // Below 0 if there is no such cut.
  Index place;
};

// A *left side* is the tally of the rows that a cut sends left. All arrays need kPadding.
struct TallyRoutines {
  // The tally of the rows whose word has this bit. Eight zeros must follow the words.
  Tally (*sum_flagged)(const std::uint64_t* words, int bit, const Tally* tallies, Index count);
  // Sums the rows into bins by (code - low) >> shift, and writes the left side that ends with each
  // bin, starting from `before`. `lefts` needs room for four times the bins.
  void (*sum_bins)(const Code* codes, const Tally* tallies, Index count, Code low, int shift,
                   Index bins, Tally before, Tally* lefts);
  // The first of the left sides whose gain ties with the largest, if that exceeds `to_beat`.
  // Up to a multiple of eight, the left sides must be followed by zeros, or be those of sum_bins.
  TallyCut (*best_cut)(const TallyNode& node, TallyLimits limits, const Tally* lefts, Index count,
                       double to_beat, double* gains);
  // Lists the bins b in which a cut from lefts[b - 1] to lefts[b] could gain more than `floor`.
  Index (*list_promising)(const TallyNode& node, const Tally* lefts, Index bins, double floor,
                          std::uint32_t* listed);

  static const TallyRoutines baseline, avx2, avx512;
};

}  // namespace fastml::tree
