#include "tree/grow/splitter.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace fastml::tree {
namespace {

// A node of kMinChunkedRows and this many cells is searched in chunks of columns that threads can
// share. The chunks depend on the node alone, and so does the result.
constexpr Index kMinChunkedCells = 1 << 16;
constexpr Index kMaxChunks = 128;
constexpr double kOperationsPerCell = 4;
// Summing a run of flags costs about as much as summing this many one by one.
constexpr int kFlagsPerRun = 6;

}  // namespace

Splitter::Splitter(const Rules& rules, const Targets& targets, int threads)
    : rules_(rules),
      by_weights_(make_criterion(rules.impurity, targets)),
      by_tallies_(make_tally_criterion(rules.max_columns)),
      searches_(threads) {}

NodeSummary Splitter::load(const Sample& sample, std::span<Row> rows, double* value) {
  node_.sample = &sample;
  node_.rows = rows_ = rows;
  value_ = value;
  if (sample.tags && std::ssize(rows) <= kMaxTallyWeight) {
    criterion_ = by_tallies_.get();
    const NodeSummary summary = criterion_->load(sample, rows, value);
    if (criterion_->tally_node().tallies) return summary;
  }
  criterion_ = by_weights_.get();
  return criterion_->load(sample, rows, value);
}

const Split* Splitter::find(std::uint64_t seed, Bounds bounds, double min_weight,
                            OpenColumns& open) {
  const Sample& sample = *node_.sample;
  if (sample.has_sparse_columns) {
    positions_.resize(sample.coded->rows());
    for (std::uint32_t i = 0; i < rows_.size(); ++i) positions_[rows_[i]] = i;
  }
  if (sample.has_categories) choose_order_slots(sample.targets, value_, order_slots_);
  node_ = {.sample = &sample,
           .rules = &rules_,
           .criterion = criterion_,
           .rows = rows_,
           .positions = positions_.data(),
           .order_slots = order_slots_,
           .min_weight = criterion_->sweep_weight(min_weight),
           .bounds = bounds,
           .seed = seed,
           .node_id = node_.node_id + 1};
  best_.column = -1;

  const Index columns = std::ssize(sample.columns);
  candidate_room_.ensure(columns);
  if (rules_.max_columns >= columns) {
    list_all_columns(open);
    sum_flag_runs();
    search_candidates(open);
    return best_.column < 0 ? nullptr : &best_;
  }

  // As in scikit-learn, constant columns count as drawn, and drawing goes on while all were.
  if (std::ssize(column_order_) != columns) {
    column_order_.resize(columns);
    swaps_.ensure(columns);
    std::iota(column_order_.begin(), column_order_.end(), 0);
  }
  RandomStream random(seed, UINT64_MAX);
  drawn_ = 0;
  draw_columns(random, open, rules_.max_columns);
  while (!search_candidates(open) && drawn_ < columns) draw_columns(random, open, 1);
  for (std::uint32_t i = 0, drawn = drawn_; i < drawn; ++i) {
    column_order_[i] = i;
    column_order_[swaps_[i]] = swaps_[i];
  }
  return best_.column < 0 ? nullptr : &best_;
}

void Splitter::list_all_columns(const OpenColumns& open) {
  Candidate* next = candidate_room_.data();
  for (std::size_t word = 0; word < open.size(); ++word) {
    for (std::uint64_t bits = open[word]; bits != 0; bits &= bits - 1) {
      const auto column = static_cast<std::uint32_t>(64 * word + std::countr_zero(bits));
      *next++ = {RandomStream(node_.seed + column).bits(), column, {}};
    }
  }
  candidates_ = {candidate_room_.data(), next};
}

// Sums those runs of flags, such as one-hot columns, that hold many of the candidates.
void Splitter::sum_flag_runs() {
  const Sample& sample = *node_.sample;
  const Index flags = 64 * sample.coded->flag_words().rows;
  if (std::ssize(rows_) < kMinChunkedRows || flags == 0 || !criterion_->has_flag_sums() ||
      rules_.random_thresholds) {
    return;
  }
  std::vector<int> asked(flags / kFlagRun);
  // A column of each run that is worth it.
  std::vector<const Column*> runs;
  for (const Candidate& candidate : candidates_) {
    const Column& column = sample.columns[candidate.column];
    if (column.storage == Storage::flag && ++asked[column.flag / kFlagRun] == kFlagsPerRun) {
      runs.push_back(&column);
    }
  }
  flag_sums_.assign(flags, {0, 0, -1});
  const int threads =
      std::min(searches_.size(), threads_for(kOperationsPerCell * rows_.size() * runs.size()));
  parallel_for(std::ssize(runs), threads, [&](Index at, int) {
    const std::uint32_t first = runs[at]->flag / kFlagRun * kFlagRun;
    criterion_->sum_flag_run(static_cast<const std::uint64_t*>(runs[at]->codes), first % 64,
                             rows_.data(), &flag_sums_[first]);
  });
  node_.flag_sums = flag_sums_;
}

// Takes `least` steps of a Fisher-Yates shuffle, and more until it has drawn an open column.
void Splitter::draw_columns(RandomStream& shared, const OpenColumns& open, Index least) {
  const Index columns = std::ssize(column_order_);
  std::uint32_t *order = column_order_.data(), *swaps = swaps_.data();
  const std::uint64_t* is_open = open.data();
  Candidate *const first = candidate_room_.data(), *next = first;
  RandomStream random = shared;
  Index drawn = drawn_;
  const auto draw = [&] {
    const Index pick = drawn + random.below(columns - drawn);
    const std::uint32_t column = std::exchange(order[pick], order[drawn]);
    swaps[drawn] = static_cast<std::uint32_t>(pick);
    next->rank = drawn++;
    next->column = column;
    next += is_open[column / 64] >> column % 64 & 1;
  };
  for (const Index end = drawn + least; drawn < end;) draw();
  while (next == first && drawn < columns) draw();
  shared = random;
  drawn_ = drawn;
  candidates_ = {first, next};
}

// Returns whether any of the candidates had something to search.
bool Splitter::search_candidates(OpenColumns& open) {
  const Index rows = std::ssize(rows_);
  if (rows >= kMinChunkedRows && rows * std::ssize(candidates_) >= kMinChunkedCells) {
    search_in_chunks();
  } else {
    searches_[0].search(node_, candidates_, best_);
  }
  bool searched = false;
  for (const auto& [rank, column, outcome] : candidates_) {
    searched |= outcome == Outcome::searched;
    open[column / 64] ^= std::uint64_t{outcome == Outcome::constant} << column % 64;
  }
  return searched;
}

void Splitter::search_in_chunks() {
  const Index count = std::ssize(candidates_);
  const Index chunk = round_up(ceil_div(count, kMaxChunks), criterion_->tag_bits() ? kMaxLanes : 1);
  const auto reads_rows = [&](const Candidate& candidate) {
    const Column& column = node_.sample->columns[candidate.column];
    return column.storage != Storage::flag || node_.flag_sums.empty() ||
           node_.flag_sums[column.flag].rows < 0;
  };
  const Index cells = std::ssize(rows_) * std::ranges::count_if(candidates_, reads_rows);
  const double operations =
      kOperationsPerCell * (node_.sample->coded->has_uncoded_columns() ? 5 : 1);
  const int threads = std::min(searches_.size(), threads_for(operations * cells));
  std::vector<Split> winners(ceil_div(count, chunk));
  parallel_blocks(count, chunk, threads, [&](Range range, int worker) {
    Split winner;
    searches_[worker].search(node_, candidates_.subspan(range.begin, range.size()), winner);
    winners[range.begin / chunk] = std::move(winner);
  });
  for (Split& winner : winners) {
    if (winner.column >= 0 &&
        winner.merit > best_.merit_to_beat(winner.rank, criterion_->tolerance())) {
      best_ = std::move(winner);
    }
  }
}

Division Splitter::divide() {
  const Column& column = node_.sample->columns[best_.column];
  const auto [codes, range] = searches_[0].gather_winner(node_, column);
  return column.categorical ? divide_categories(column, codes)
                            : divide_numbers(column, codes, range);
}

Parting Splitter::move_rows(const Code* codes, Sides sides) {
  const Index count = std::ssize(rows_), blocks = ceil_div(count, kNodeBlock);
  left_rows_.ensure(count + blocks * kPadding);
  right_rows_.ensure(count + blocks * kPadding);
  Row *rows = rows_.data(), *left = left_rows_.data(), *right = right_rows_.data();
  if (blocks == 1) {
    const Parting parting = routines_.part_rows(rows, codes, count, sides, left, right);
    std::copy_n(left, parting.left_rows, rows);
    std::copy_n(right, count - parting.left_rows, rows + parting.left_rows);
    return parting;
  }

  // Each block is parted into room of its own, and then copied to its place.
  const int threads = threads_for_node(count);
  const auto room = [](Range range) { return range.begin + range.begin / kNodeBlock * kPadding; };
  std::vector<Parting> parts(blocks);
  parallel_blocks(count, kNodeBlock, threads, [&](Range range, int) {
    parts[range.begin / kNodeBlock] =
        routines_.part_rows(rows + range.begin, codes + range.begin, range.size(), sides,
                            left + room(range), right + room(range));
  });
  std::vector<Index> starts{0};
  Parting all{0, 0, UINT64_MAX};
  for (const Parting& part : parts) {
    all = {all.left_rows + part.left_rows, std::max(all.below, part.below),
           std::min(all.above, part.above)};
    starts.push_back(all.left_rows);
  }
  parallel_blocks(count, kNodeBlock, threads, [&](Range range, int) {
    const Index block = range.begin / kNodeBlock, own = parts[block].left_rows;
    std::copy_n(left + room(range), own, rows + starts[block]);
    std::copy_n(right + room(range), range.size() - own,
                rows + all.left_rows + (range.begin - starts[block]));
  });
  return all;
}

Division Splitter::divide_numbers(const Column& column, const Code* codes, CodeRange range) {
  const Code cut = best_.cut.code;
  const bool has_missing = range.high == column.missing;
  const auto [left, below, above] =
      move_rows(codes, {cut, has_missing && best_.cut.missing_left ? column.missing : cut});

  const Code lower = cut + 1 + code_of(below), upper = cut + 1 + code_of(above);
  Threshold threshold{best_.threshold.value_or(kInfinity)};
  if (!best_.threshold && upper != column.missing) {
    if (column.values) {
      threshold.value = threshold_between(column.values[lower], column.values[upper]);
    } else {
      threshold = {0, node_.sample->origin(static_cast<Row>(below)),
                   node_.sample->origin(static_cast<Row>(above))};
    }
  }
  // A node that saw no missing value sends them where most rows went.
  return {left, threshold, has_missing ? best_.cut.missing_left : 2 * left > std::ssize(rows_), {}};
}

Division Splitter::divide_categories(const Column& column, Code* codes) {
  const Index count = std::ssize(rows_);
  const std::span<const Code> order = best_.categories;
  const Code last_left = best_.cut.code;
  category_places_.ensure(column.missing + Index{1});
  Code* places = category_places_.data();
  places[column.missing] = UINT32_MAX;
  for (Code place = 0; place < order.size(); ++place) places[order[place]] = place;
  for (Index i = 0; i < count; ++i) codes[i] = places[codes[i]];

  const Index left = move_rows(codes, {last_left, last_left}).left_rows;
  const bool has_missing = places[column.missing] != UINT32_MAX;
  const bool missing_left = has_missing ? places[column.missing] <= last_left : 2 * left > count;
  const auto listed = missing_left ? order.subspan(last_left + 1) : order.first(last_left + 1);
  categories_.assign(listed.begin(), listed.end());
  std::ranges::sort(categories_);
  return {left, {std::numeric_limits<double>::quiet_NaN()}, missing_left, categories_};
}

}  // namespace fastml::tree
