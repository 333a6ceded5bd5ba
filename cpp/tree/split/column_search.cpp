#include "tree/split/column_search.hpp"

#include <algorithm>
#include <bit>

#include "tree/data/radix_sort.hpp"

namespace fastml::tree {
namespace {

// A binary search costs about as much as looking up the positions of this many stored rows.
constexpr Index kLookupsPerSearch = 12;

}  // namespace

Outcome ColumnSearch::search_column(const NodeView& node, const Candidate& candidate, Split& best) {
  if (!best.can_lose(candidate.rank, *node.criterion)) return Outcome::searched;
  const Rules& rules = *node.rules;
  const Index index = candidate.column;
  const Column& column = node.sample->columns[index];
  if (node.criterion->tally_node().tallies && !rules.random_thresholds &&
      column.storage < Storage::flag &&
      (!column.categorical || column.missing <= TallySweep::kMaxCategories)) {
    return search_tallies(node, column, candidate, best);
  }
  const double to_beat = best.merit_to_beat(candidate.rank, node.criterion->tolerance());
  Contest contest{rules.min_leaf_rows, node.min_weight, node.bounds,
                  rules.monotonic.empty() ? 0 : rules.monotonic[index], to_beat};
  const bool automatic = rules.strategy == Strategy::automatic;
  Outcome outcome = Outcome::searched;
  std::optional<double> threshold;
  double merit = 0;
  if (column.categorical) {
    outcome = search_categories(node, column, RandomStream(node.seed, index), contest, best, merit);
  } else if (rules.random_thresholds) {
    threshold = search_at_random(node, column, RandomStream(node.seed, index), contest);
    if (!threshold) return Outcome::constant;
  } else if (column.storage == Storage::flag && automatic) {
    outcome = search_flag(node, column, contest);
  } else if (column.storage == Storage::sparse && automatic) {
    outcome = search_sparse(node, column, contest);
  } else {
    const auto [codes, range] = gather(node, column);
    if (range.low == range.high) return Outcome::constant;
    search_codes(node, codes, range, range.high == column.missing, contest);
    if (contest.found) keep_codes(node, column, range);
  }
  if (contest.found) {
    best.take(candidate, contest.best);
    if (column.categorical) best.merit = merit;
    best.threshold = threshold;
  }
  return outcome;
}

std::pair<Code*, CodeRange> ColumnSearch::gather(const NodeView& node, const Column& column) {
  const Index count = std::ssize(node.rows);
  codes_.ensure(count + kPadding);
  Code* codes = codes_.data();
  if (column.storage == Storage::uncoded) return {codes, rank_values(node, column, codes)};
  if (column.storage != Storage::sparse) {
    const bool from_records = node.sample->reads_records(count);
    return {codes, gather_codes(column, node.rows, from_records, codes)};
  }

  const Index stored = collect_stored(node, column);
  if (stored == 0) return {codes, {column.common, column.common}};
  std::fill_n(codes, count, column.common);
  const Code first = stored < count ? column.common : code_of(keys_[0]);
  CodeRange range{first, first};
  for (Index k = 0; k < stored; ++k) {
    const Code code = codes[position_of(keys_[k])] = code_of(keys_[k]);
    range = {std::min(range.low, code), std::max(range.high, code)};
  }
  return {codes, range};
}

CodeRange ColumnSearch::rank_values(const NodeView& node, const Column& column, Code* codes) {
  const Index count = std::ssize(node.rows);
  node.sample->coded->read(column, node.rows, ranker_.room(count));
  const Code distinct = ranker_.rank(count, codes);
  for (Index i = 0; i < count; ++i) codes[i] = codes[i] == distinct ? column.missing : codes[i];
  return routines_.range_of(codes, count);
}

void ColumnSearch::keep_codes(const NodeView& node, const Column& column, CodeRange range) {
  kept_.node_id = node.node_id;
  kept_.column = &column;
  kept_.range = range;
  std::swap(kept_.codes, codes_);
}

std::pair<Code*, CodeRange> ColumnSearch::gather_winner(const NodeView& node,
                                                        const Column& column) {
  if (kept_.node_id == node.node_id && kept_.column == &column) {
    return {kept_.codes.data(), kept_.range};
  }
  const Index count = std::ssize(node.rows);
  if (column.storage == Storage::flag && cache_of(column).node_id == node.node_id) {
    codes_.ensure(count + kPadding);
    routines_.read_flag(gather_flags(node, column).words.data(), column.flag % 64, column.common,
                        count, codes_.data());
    return {codes_.data(), {0, 1}};
  }
  if (count <= kNodeBlock || column.storage >= Storage::sparse) return gather(node, column);
  codes_.ensure(count + kPadding);
  const auto read = [&](Range range, int) {
    return gather_codes(column, node.rows.subspan(range.begin, range.size()),
                        node.sample->reads_records(count), &codes_[range.begin]);
  };
  return {codes_.data(), sum_over_node(count, read, [](CodeRange& left, CodeRange right) {
            left = {std::min(left.low, right.low), std::max(left.high, right.high)};
          })};
}

void ColumnSearch::search_codes(const NodeView& node, const Code* codes, CodeRange range,
                                bool has_missing, Contest& contest) {
  const Criterion& criterion = *node.criterion;
  const Strategy strategy = node.rules->strategy;
  const Index count = std::ssize(node.rows);
  const Index cells = (Index{range.high} - range.low + 1) * criterion.bucket_width();
  const bool sorts_quickly = count <= routines_.small_sort_limit || range.high - range.low < 256;
  const bool few_cells =
      cells <= count * (sorts_quickly ? kBucketCellsPerSmallRow : kBucketCellsPerRow);
  if (cells > 0 && (strategy == Strategy::automatic ? few_cells : strategy == Strategy::buckets)) {
    return criterion.sweep_buckets(codes, range, has_missing, contest, scratch_);
  }
  const std::span<const Key> sorted(sort_codes(codes, count, range, strategy), count);
  Index present = count;
  while (has_missing && code_of(sorted[present - 1]) == range.high) --present;
  criterion.sweep_rows({}, sorted.first(present), {}, contest, scratch_);
  if (has_missing) {
    criterion.sweep_rows(sorted.subspan(present), sorted.first(present), {.missing_left = true},
                         contest, scratch_);
  }
}

Key* ColumnSearch::sort_codes(const Code* codes, Index count, CodeRange range, Strategy strategy) {
  keys_.ensure(count + 1);
  Key* keys = keys_.data();
  if (count <= routines_.small_sort_limit && range.high - range.low < kSmallSortCodes &&
      strategy != Strategy::radix_sort) {
    routines_.sort_small(codes, count, range.low, keys);
    return keys;
  }
  spare_keys_.ensure(count + 1);
  for (Index i = 0; i < count; ++i) keys[i] = make_key(codes[i], i);
  return radix_sort(keys, spare_keys_.data(), count, 0, std::bit_width(range.high - range.low),
                    [low = range.low](Key key) { return code_of(key) - low; });
}

Outcome ColumnSearch::search_flag(const NodeView& node, const Column& column, Contest& contest) {
  const Pass pass{.reversed_from = column.common ^ 1};
  if (!node.flag_sums.empty() && node.flag_sums[column.flag].rows >= 0) {
    const FlagSums sums = node.flag_sums[column.flag];
    if (sums.rows == 0 || sums.rows == std::ssize(node.rows)) return Outcome::constant;
    node.criterion->sweep_flag_sums(sums, pass, contest, scratch_);
    return Outcome::searched;
  }
  const FlagWords& cached = gather_flags(node, column);
  const int bit = column.flag % 64;
  if (!(cached.varying >> bit & 1)) return Outcome::constant;
  node.criterion->sweep_flag(cached.words.data(), bit, pass, contest, scratch_);
  return Outcome::searched;
}

void ColumnSearch::read_flags(const NodeView& node, const Column& column, FlagWords& cached) {
  const Index count = std::ssize(node.rows);
  cached.words.ensure(count + kPadding);
  const auto* source = static_cast<const std::uint64_t*>(column.codes);
  const Row* rows = node.rows.data();
  std::uint64_t* words = cached.words.data();
  std::uint64_t any = 0, all = UINT64_MAX;
#pragma GCC unroll 4
  for (Index i = 0; i < count; ++i) {
    const std::uint64_t word = words[i] = source[rows[i]];
    any |= word;
    all &= word;
  }
  std::fill_n(words + count, kPadding / 2, 0);
  cached.node_id = node.node_id;
  cached.source = column.codes;
  cached.varying = any & ~all;
}

// Writes to keys_ those of the node's rows that a sparse column stores, and returns their number.
Index ColumnSearch::collect_stored(const NodeView& node, const Column& column) {
  const Index count = std::ssize(node.rows);
  const auto* codes = static_cast<const Code*>(column.codes);
  const Row* stored = column.stored_rows;
  keys_.ensure(count + 2);
  Key* keys = keys_.data();
  Index found = 0;
  if (column.stored <= count * kLookupsPerSearch) {
    for (Index k = 0; k < column.stored; ++k) {
      const Index position = std::min<Index>(node.positions[stored[k]], count - 1);
      keys[found] = make_key(codes[k], position);
      found += node.rows[position] == stored[k];
    }
    return found;
  }
  for (Index i = 0; i < count; ++i) {
    const Row* at = stored;
    for (Index size = column.stored; size > 1; size -= size / 2) {
      at += at[size / 2] <= node.rows[i] ? size / 2 : 0;
    }
    keys[found] = make_key(codes[at - stored], i);
    found += *at == node.rows[i];
  }
  return found;
}

// The zeros are never touched: the negative values are swept from below, the positive from above.
Outcome ColumnSearch::search_sparse(const NodeView& node, const Column& column, Contest& contest) {
  const Index stored = collect_stored(node, column);
  if (stored == 0) return Outcome::constant;
  // One side of any cut has stored rows alone.
  if (stored < contest.min_rows) return Outcome::searched;
  Key* keys = keys_.data();
  if (stored <= routines_.small_sort_limit) {
    std::sort(keys, keys + stored);
  } else {
    spare_keys_.ensure(keys_.size());
    keys = radix_sort(keys, spare_keys_.data(), stored, 32, std::bit_width(column.missing),
                      [](Key key) { return key; });
  }
  if (stored == std::ssize(node.rows) && code_of(keys[0]) == code_of(keys[stored - 1])) {
    return Outcome::constant;
  }
  Key* const end = keys + stored;
  Key* const positive = std::lower_bound(keys, end, make_key(column.common, 0));
  *end = UINT64_MAX;
  if (keys < positive) node.criterion->sweep_rows({}, {keys, positive}, {}, contest, scratch_);
  if (positive < end) {
    const Code reversed_from = column.missing;
    std::reverse(positive, end);
    for (Key* key = positive; key < end; ++key) {
      *key = make_key(reversed_from - code_of(*key), position_of(*key));
    }
    node.criterion->sweep_rows({}, {positive, end}, {.reversed_from = reversed_from}, contest,
                               scratch_);
  }
  return Outcome::searched;
}

// Sets best.categories and `merit` along with contest.best.
Outcome ColumnSearch::search_categories(const NodeView& node, const Column& column,
                                        RandomStream random, Contest& contest, Split& best,
                                        double& merit) {
  const auto [codes, range] = gather(node, column);
  if (range.low == range.high) return Outcome::constant;
  const Index count = std::ssize(node.rows);
  const Code last = static_cast<Code>(groups_.load(column, {codes, node.rows.size()}) - 1);
  ranks_.ensure(count + kPadding);

  Outcome outcome = Outcome::noise;
  for (const Index slot : node.order_slots) {
    groups_.order_by(slot, *node.sample, node.rows);
    const double credibility = column.is_id ? groups_.credibility() : 1;
    if (credibility == 0) continue;
    outcome = Outcome::searched;

    Contest trial = contest;
    trial.found = false;
    trial.to_beat = contest.to_beat / credibility;
    if (node.rules->random_thresholds) {
      groups_.shuffle(random);
      groups_.write_ranks(ranks_.data());
      const Code cut = static_cast<Code>(random.below(last));
      for (Index i = 0; i < count; ++i) ranks_[i] = ranks_[i] > cut;
      search_codes(node, ranks_.data(), {0, 1}, false, trial);
      trial.best.code = cut;
    } else {
      groups_.write_ranks(ranks_.data());
      search_codes(node, ranks_.data(), {0, last}, false, trial);
    }
    if (trial.found) {
      merit = trial.best.gain * credibility;
      contest = trial;
      contest.to_beat = merit + node.criterion->tolerance();
      groups_.list_codes(best.categories);
    }
    if (node.rules->random_thresholds || last == 1) break;
  }
  return outcome;
}

}  // namespace fastml::tree
