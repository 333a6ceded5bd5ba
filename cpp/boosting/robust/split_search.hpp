// The best split of a node on one column, if each member takes the worse side that it can reach.
//
// Which side is worse depends only on the member's pull and on which child has the lower value. So
// each threshold has two cases, and a case counts if its Newton steps come out in its own order.
#pragma once

#include "boosting/robust/terms.hpp"

namespace fastml::boosting::robust {

struct Split {
  // The sum over both children of -gradient * value.
  double score = 0;
  std::int32_t column = -1;
  // NaN for a categorical column.
  double threshold = 0;
  bool missing_left = false;
  // For a categorical column, without slot 0.
  std::vector<std::uint32_t> right_slots;

  // Ties go to the lowest column, whichever thread found it.
  bool loses_to(const Split& other) const {
    return other.score > score || (other.score == score && other.column < column);
  }
};

// A threshold, and how many of a column's bins lie on its left. A bin counts as lying at its mean.
struct Cut {
  double threshold;
  // Whatever the attacker does; if it does nothing; and if it moves them as far left as it can.
  std::uint8_t surely_left;
  std::uint8_t left;
  std::uint8_t maybe_left;
};

struct NumberCuts {
  // Those that leave some rows safely on each side.
  std::vector<Cut> cuts;
  // The slot of a bin that holds nearly all rows, as in a one-hot column, or else 0.
  Index crowded_slot = 0;
};

NumberCuts find_cuts(const Column& column, const Reach& reach, std::span<const double> means);

class SplitSearch {
 public:
  SplitSearch(const Settings& settings) : settings_(settings) {}

  // Each replaces `best` if it finds a better split.
  // `totals` are the sums of the members, by pull.
  void numbers(std::int32_t at, const Column& column, const NumberCuts& cuts,
               const Members& members, const std::array<Sums, kPulls>& totals, Split& best);
  void categories(std::int32_t at, const Column& column, const Rows& rows, const Members& members,
                  Split& best);

 private:
  template <class SlotOf>
  void summarise(const Members& members, Index slots, const SlotOf& slot_of, Index skipped = -1);
  // 0 unless both children are large enough and `lower` gets the lower value.
  double score_of(Sums lower, Sums higher) const;

  const Settings& settings_;
  std::array<std::vector<Sums>, kPulls> histograms_;
  std::vector<std::pair<double, std::uint32_t>> order_;
};

}  // namespace fastml::boosting::robust
