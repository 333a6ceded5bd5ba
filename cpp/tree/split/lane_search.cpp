// The part of ColumnSearch that takes several columns of a small node at once.
#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "tree/split/column_search.hpp"

namespace fastml::tree {
namespace {

// Up to this many rows, a flag costs less in a lane than on its own.
constexpr Index kMaxFlagLaneRows = 16;
// However few of its lanes are used, a vector costs about as much as this many columns in buckets,
// or half as many that are sorted. Its network grows deeper with the rows, which adds to that.
constexpr Index kVectorCost = 8;
constexpr Index kRowsPerAddedCost = 128;

bool lanes_pay(const NodeView& node, std::span<Candidate* const> candidates) {
  const Index rows = std::ssize(node.rows), vector_cost = kVectorCost + rows / kRowsPerAddedCost;
  if (std::ssize(candidates) >= vector_cost) return true;
  if (node.criterion->tally_node().tallies) return 2 * std::ssize(candidates) > vector_cost;
  Index cost = 0;
  for (const Candidate* candidate : candidates) {
    const Index cells =
        node.sample->columns[candidate->column].missing * node.criterion->bucket_width();
    cost += cells <= rows * kBucketCellsPerRow ? 1 : 2;
  }
  return cost >= vector_cost;
}

Code read_code(const CodeSource& source, Row row) {
  Code word;
  std::memcpy(&word, source.first + row * source.step, sizeof word);
  return word >> source.shift & source.mask;
}

// Finds the lowest rank among those that qualify, without a branch.
struct Lowest {
  Index index = -1;
  std::uint64_t rank = UINT64_MAX;

  void offer(Index new_index, std::uint64_t new_rank, bool qualifies) {
    const Index wins = -Index{qualifies & (new_rank <= rank)};
    index ^= (index ^ new_index) & wins;
    rank ^= (rank ^ new_rank) & wins;
  }
};

}  // namespace

void ColumnSearch::search(const NodeView& node, std::span<Candidate> candidates, Split& best) {
  const Rules& rules = *node.rules;
  const Sample& sample = *node.sample;
  const int tag_bits = node.criterion->tag_bits();
  const bool has_tallies = node.criterion->tally_node().tallies;
  if ((tag_bits == 0 && !has_tallies) || rules.random_thresholds ||
      rules.strategy != Strategy::automatic || !rules.monotonic.empty()) {
    for (Candidate& candidate : candidates)
      candidate.outcome = search_column(node, candidate, best);
    return;
  }
  const Index rows = std::ssize(node.rows);
  if (rows == 2 && node.min_weight == 0 && !sample.has_sparse_columns && !sample.has_categories &&
      !sample.coded->has_uncoded_columns()) {
    return search_pair(node, candidates, best);
  }

  const Storage last_in_lanes = rows <= kMaxFlagLaneRows ? Storage::flag : Storage::ints;
  Code lane_codes = tag_bits == 0 ? 0 : Code{1} << (kLaneKeyBits - tag_bits);
  Candidate* waiting[kMaxLanes];
  int count = 0;
  const auto take = [&](Candidate& candidate) {
    const Column& column = sample.columns[candidate.column];
    if (column.missing >= lane_codes || column.storage > last_in_lanes || column.categorical) {
      candidate.outcome = search_column(node, candidate, best);
      return;
    }
    candidate.outcome = Outcome::searched;
    waiting[count] = &candidate;
    count += best.can_lose(candidate.rank, *node.criterion);
    if (count == lanes_.lanes)
      search_batch(node, std::span(waiting, std::exchange(count, 0)), best);
  };
  if (has_tallies && sample.coded->flag_words().rows > 0) {
    const std::span<Candidate*> others = search_tallied_flags(node, candidates, best);
    if (2 * std::ssize(others) <= kVectorCost) lane_codes = 0;
    for (Candidate* candidate : others) take(*candidate);
  } else {
    for (Candidate& candidate : candidates) take(candidate);
  }
  if (count > 0) search_batch(node, std::span(waiting, count), best);
}

// A third of a full tree's splits part two rows, and any column in which they differ is perfect.
void ColumnSearch::search_pair(const NodeView& node, std::span<Candidate> candidates, Split& best) {
  const auto codes_of = [&](const Candidate& candidate) {
    const CodeSource source = source_of(node.sample->columns[candidate.column], true);
    return std::pair(read_code(source, node.rows[0]), read_code(source, node.rows[1]));
  };
  Lowest lowest;
  for (Index i = 0; i < std::ssize(candidates); ++i) {
    const auto [one, other] = codes_of(candidates[i]);
    candidates[i].outcome = one == other ? Outcome::constant : Outcome::searched;
    lowest.offer(i, candidates[i].rank, one != other);
  }
  if (lowest.index < 0) return;
  const auto [one, other] = codes_of(candidates[lowest.index]);
  best.take(candidates[lowest.index], {node.criterion->perfect_gain(), std::min(one, other)});
}

void ColumnSearch::search_batch(const NodeView& node, std::span<Candidate*> batch, Split& best) {
  for (const bool missing_left : {false, true}) {
    if (!lanes_pay(node, batch)) break;
    batch = batch.first(search_lanes(node, batch, missing_left, best));
  }
  for (Candidate* candidate : batch) candidate->outcome = search_column(node, *candidate, best);
}

// Moves the columns whose missing values have yet to be tried on the left to the front of the
// batch, and returns their number.
Index ColumnSearch::search_lanes(const NodeView& node, std::span<Candidate*> batch,
                                 bool missing_left, Split& best) {
  const Index count = std::ssize(node.rows);
  const bool from_records = node.sample->reads_records(count);
  LaneColumns& columns = lane_columns_;
  const int lanes = columns.count = static_cast<int>(batch.size());
  columns.missing_left = missing_left;
  for (int lane = 0; lane < lanes; ++lane) {
    const Column& column = node.sample->columns[batch[lane]->column];
    const CodeSource source = source_of(column, from_records);
    columns.first[lane] = source.first;
    columns.step[lane] = source.step;
    columns.shift[lane] = source.shift;
    columns.mask[lane] = source.mask;
    columns.missing[lane] = column.missing;
  }
  const LaneNode lane_node =
      node.criterion->lane_node(node.rows.data(), node.rules->min_leaf_rows, node.min_weight);
  lane_keys_.ensure(round_up(count, kLaneBlock) * lanes_.lanes);
  LaneCuts cuts;
  lanes_.sort(lane_node, columns, lane_keys_.data(), cuts);
  node.criterion->sweep_lanes(lane_node, lane_keys_.data(), lanes, cuts);

  double top = -kInfinity;
  for (int lane = 0; lane < lanes; ++lane) top = std::max(top, cuts.gain[lane]);
  Lowest winner;
  for (int lane = 0; lane < lanes; ++lane) {
    winner.offer(lane, batch[lane]->rank, cuts.gain[lane] >= top - lane_node.tolerance);
  }
  if (const Index lane = winner.index;
      cuts.gain[lane] > best.merit_to_beat(winner.rank, lane_node.tolerance)) {
    const auto last_left = static_cast<Index>(cuts.last_left[lane]);
    const auto key = std::bit_cast<Code>(lane_keys_[last_left * lanes_.lanes + lane]);
    const Code code = (key - kKeyBias) >> lane_node.tag_bits;
    // Missing values that are on their own go right, as in the other searches.
    const bool alone = missing_left && code == 0;
    best.take(*batch[lane],
              {cuts.gain[lane], alone ? columns.missing[lane] - 1 : code - missing_left,
               missing_left && !alone});
  }
  if (missing_left) return 0;

  Index with_missing = 0;
  for (int lane = 0; lane < lanes; ++lane) {
    const bool varies = cuts.low[lane] != cuts.high[lane];
    batch[lane]->outcome = varies ? Outcome::searched : Outcome::constant;
    batch[with_missing] = batch[lane];
    with_missing += varies & (cuts.high[lane] == columns.missing[lane]);
  }
  return with_missing;
}

}  // namespace fastml::tree
