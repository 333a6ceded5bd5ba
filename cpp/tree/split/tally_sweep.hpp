// The best cut of one column by tallies, mostly without a sort.
//
// 1. The rows are summed into bins of adjacent codes, a few rows to a bin.
// 2. The best cut between two bins gives a floor for the gain.
// 3. A bound on the gain rules out nearly all bins.
// 4. The rows of the others are searched in the same way or, if they are few, sorted.
#pragma once

#include <array>
#include <vector>

#include "tree/split/criterion.hpp"

namespace fastml::tree {

class TallySweep {
 public:
  // Categories are counted in an array that each node clears.
  static constexpr Code kMaxCategories = 255;

  // Starts a column, whose cuts must beat `to_beat`.
  void start(const TallyNode& node, TallyLimits limits, double to_beat) {
    node_ = &node;
    limits_ = limits;
    to_beat_ = to_beat;
    found_ = false;
  }
  // The best cut since start(), or null.
  const Cut* best() const { return found_ ? &best_ : nullptr; }

  // These take the codes of all the node's rows.
  void search_numbers(const Code* codes, CodeRange range, bool has_missing);
  // Returns the share of the gain that is not chance, which is what must beat `to_beat`. The cut's
  // code is a place in `order`, which receives the node's categories.
  double search_categories(const Code* codes, CodeRange range, bool is_id,
                           std::vector<Code>& order);

 private:
  struct Rows {
    const Code* codes;
    const Tally* tallies;
    Index count;
  };
  struct Level {
    Buffer<Tally> lefts, tallies;
    Buffer<Code> codes;
    Buffer<std::uint32_t> promising;
  };

  // Each level has at most half the rows of the last, or an eighth of its codes.
  static constexpr int kMaxLevels = kTallyBits + 12;

  void search(Rows rows, CodeRange range, Tally before, int depth);
  void search_sorted(Rows rows, Code low, Tally before);
  Index offer(const Tally* lefts, Index count);

  const Routines& routines_ = simd::routines<Routines>();
  const TallyRoutines& tallies_ = simd::routines<TallyRoutines>();
  const TallyNode* node_ = nullptr;
  TallyLimits limits_{};
  double to_beat_ = 0;
  bool found_ = false;
  Cut best_;
  Buffer<Code> shifted_codes_;
  Buffer<double> gains_;
  std::array<Level, kMaxLevels> levels_;
};

}  // namespace fastml::tree
