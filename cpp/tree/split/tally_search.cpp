// The part of ColumnSearch that takes a node whose criterion has tallies.
#include "tree/split/column_search.hpp"

namespace fastml::tree {
namespace {

TallyLimits limits_of(const NodeView& node) {
  return {static_cast<double>(node.rules->min_leaf_rows), std::max(node.min_weight, 1.0)};
}

}  // namespace

// Searches the flags among the candidates, and returns the others. Which is which is as good as
// random, so they are told apart without a branch.
std::span<Candidate*> ColumnSearch::search_tallied_flags(const NodeView& node,
                                                         std::span<Candidate> candidates,
                                                         Split& best) {
  flags_.ensure(std::ssize(candidates));
  others_.ensure(std::ssize(candidates));
  const ColumnList columns = node.sample->columns;
  Candidate **flags = flags_.data(), **others = others_.data();
  Index flag_count = 0, other_count = 0;
  for (Candidate& candidate : candidates) {
    const bool is_flag = columns[candidate.column].storage == Storage::flag;
    flags[flag_count] = others[other_count] = &candidate;
    flag_count += is_flag;
    other_count += !is_flag;
  }
  const TallyNode& tallies = node.criterion->tally_node();
  const TallyLimits limits = limits_of(node);
  for (Candidate* candidate : std::span(flags, flag_count)) {
    const Column& column = columns[candidate->column];
    const FlagWords& words = gather_flags(node, column);
    const int bit = column.flag % 64;
    candidate->outcome = words.varying >> bit & 1 ? Outcome::searched : Outcome::constant;
    if (candidate->outcome == Outcome::constant) continue;
    const Tally side =
        tallies_.sum_flagged(words.words.data(), bit, tallies.tallies, std::ssize(node.rows));
    const Tally rest = tallies.total - side;
    const double excess = ones_of(side) * weight_of(rest) - weight_of(side) * ones_of(rest);
    const double gain = tallies.scale * excess * excess / (weight_of(side) * weight_of(rest));
    if (gain > best.merit_to_beat(candidate->rank, tallies.tolerance) &&
        std::min(rows_of(side), rows_of(rest)) >= limits.min_rows &&
        std::min(weight_of(side), weight_of(rest)) >= limits.min_weight) {
      best.take(*candidate, {gain});
    }
  }
  return {others, others + other_count};
}

Outcome ColumnSearch::search_tallies(const NodeView& node, const Column& column,
                                     const Candidate& candidate, Split& best) {
  const TallyNode& tallies = node.criterion->tally_node();
  const auto [codes, range] = gather(node, column);
  if (range.low == range.high) return Outcome::constant;
  tally_sweep_.start(tallies, limits_of(node),
                     best.merit_to_beat(candidate.rank, tallies.tolerance));
  double credibility = 1;
  if (column.categorical) {
    credibility = tally_sweep_.search_categories(codes, range, column.is_id, best.categories);
  } else {
    tally_sweep_.search_numbers(codes, range, range.high == column.missing);
  }
  if (const Cut* cut = tally_sweep_.best()) {
    best.take(candidate, *cut);
    best.merit *= credibility;
    keep_codes(node, column, range);
  }
  return credibility > 0 ? Outcome::searched : Outcome::noise;
}

}  // namespace fastml::tree
