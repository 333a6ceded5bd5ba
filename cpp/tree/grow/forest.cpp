#include "tree/grow/forest.hpp"

#include <algorithm>
#include <numeric>

#include "base/errors.hpp"
#include "base/nested.hpp"
#include "tree/grow/grower.hpp"

namespace fastml::tree {
namespace {

// Each level of a tree costs a few operations for each cell that it searches.
constexpr double kOperationsPerCellAndLevel = 4;
constexpr Index kTypicalDepth = 12;
// Below this many rows, threads that share one tree wait for each other more than they work.
constexpr Index kMinSharedRows = 1000;
constexpr Index kDrawBlock = 2048;
constexpr double kOperationsPerWeightedDraw = 60;

// Multiplies each row's count, for each output, by draws / (classes drawn * draws of its class).
void balance_classes(const Targets& targets, std::span<double> counts) {
  std::vector<double> totals(targets.width), classes(targets.outputs);
  const auto label = [&](Index row, Index o) { return targets.labels[row * targets.outputs + o]; };
  double draws = 0;
  for (Index row = 0; row < std::ssize(counts); ++row) {
    draws += counts[row];
    for (Index o = 0; o < targets.outputs && counts[row] > 0; ++o) {
      classes[o] += totals[label(row, o)] == 0;
      totals[label(row, o)] += counts[row];
    }
  }
  for (Index row = 0; row < std::ssize(counts); ++row) {
    for (Index o = 0; o < targets.outputs && counts[row] > 0; ++o) {
      counts[row] *= draws / (classes[o] * totals[label(row, o)]);
    }
  }
}

// Returns the rows' tags, or null if the tree cannot count in tallies.
const RowTag* tag_rows(const Sample& sample, const Rules& rules, Buffer<RowTag>& storage) {
  const Targets& targets = sample.targets;
  if (rules.impurity != Impurity::gini || targets.outputs != 1 || targets.width != 2 ||
      !rules.monotonic.empty() || rules.strategy != Strategy::automatic) {
    return nullptr;
  }
  storage.ensure(sample.coded->rows());
  RowTag* tags = storage.data();
  const auto tag = [&](Range range, int) {
    bool are_whole = true;
    for (Index row = range.begin; row < range.end; ++row) {
      const auto whole = static_cast<int>(std::min<double>(kMaxTagWeight, sample.weights[row]));
      are_whole &= whole == sample.weights[row];
      tags[row] = static_cast<RowTag>(whole << 1 | targets.labels[row]);
    }
    return are_whole;
  };
  const auto both = [](bool& left, bool right) { left &= right; };
  return sum_over_node(sample.coded->rows(), tag, both) ? tags : nullptr;
}

OpenColumns filled_columns(const ColumnList& columns) {
  OpenColumns open(ceil_div(columns.size(), 64));
  for (Index j = 0; j < columns.size(); ++j) {
    open[j / 64] |= std::uint64_t{!columns[j].is_empty()} << j % 64;
  }
  return open;
}

struct Worker {
  Worker(const Rules& rules, const Targets& targets, int threads)
      : grower(rules, targets, threads) {}

  Grower grower;
  std::vector<double> weights;
  Buffer<RowTag> tags;
  std::vector<std::uint32_t> places;
};

}  // namespace

Bootstrap::Bootstrap(Index rows, Index draws, std::span<const double> weights)
    : rows_(rows), counted_rows_(rows), draws_(draws), cumulative_weights_(weights.size()) {
  if (weights.empty()) return;
  std::partial_sum(weights.begin(), weights.end(), cumulative_weights_.begin());
  const double total = cumulative_weights_.back();
  require(total > 0 && std::isfinite(total), "The sum of the weights must be positive and finite.");
  for (double& weight : cumulative_weights_) weight /= total;
}

// Calls visit(draw, row).
template <class Visit>
void Bootstrap::for_each_draw(std::uint64_t seed, int threads, const Visit& visit) const {
  parallel_blocks(draws_, kDrawBlock, threads, [&](Range range, int) {
    RandomStream random(seed, 1);
    random.skip(range.begin);
    for (Index draw = range.begin; draw < range.end; ++draw) {
      if (cumulative_weights_.empty()) {
        visit(draw, random.below(rows_));
        continue;
      }
      // The first row whose cumulative weight exceeds the point, found without branches.
      const double point = random.uniform();
      Index row = 0;
      for (Index size = rows_; size > 1; size -= size / 2) {
        row += cumulative_weights_[row + size / 2 - 1] <= point ? size / 2 : 0;
      }
      visit(draw, row);
    }
  });
}

Buffer<std::int32_t> Bootstrap::draw(std::uint64_t seed) const {
  Buffer<std::int32_t> rows(draws_);
  const double operations = cumulative_weights_.empty() ? 2 : kOperationsPerWeightedDraw;
  for_each_draw(seed, threads_for(operations * draws_),
                [&](Index draw, Index row) { rows[draw] = static_cast<std::int32_t>(row); });
  return rows;
}

void Bootstrap::count(std::uint64_t seed, double* counts) const {
  std::fill_n(counts, counted_rows_, 0.0);
  const auto add = [&](Index, Index row) { ++counts[places_.empty() ? row : places_[row]]; };
  // Threads would fight over the counts, so they share only the searches that weights need.
  if (cumulative_weights_.empty() || max_threads() == 1) return for_each_draw(seed, 1, add);
  for (const Index row : draw(seed)) add(0, row);
}

std::pair<Bootstrap, std::vector<Index>> Bootstrap::among_drawn(
    std::span<const std::uint64_t> seeds) const {
  Bootstrap narrowed = *this;
  std::vector<Row>& places = narrowed.places_;
  places.assign(rows_, 0);
  for (const std::uint64_t seed : seeds) {
    for_each_draw(seed, 1, [&](Index, Index row) { places[row] = 1; });
  }
  std::vector<Index> drawn;
  for (Index row = 0; row < rows_; ++row) {
    if (places[row] == 0) continue;
    places[row] = static_cast<Row>(drawn.size());
    drawn.push_back(row);
  }
  narrowed.counted_rows_ = std::ssize(drawn);
  return {std::move(narrowed), std::move(drawn)};
}

void select_rows(std::span<const double> uniforms, Index draws, bool* is_selected) {
  const Index rows = std::ssize(uniforms);
  for (Index row = 0; row < rows; ++row) {
    is_selected[row] = uniforms[row] * static_cast<double>(rows - row) < static_cast<double>(draws);
    draws -= is_selected[row];
  }
}

std::vector<Tree> grow_forest(const CodedColumns& coded, const Targets& targets, const Rules& rules,
                              const Sampling& sampling) {
  const Index count = std::ssize(sampling.seeds);
  const ColumnList all = coded.columns();
  const bool has_sparse = std::ranges::count(all.entries, Storage::sparse, &Column::storage) > 0;
  const bool has_categories = std::ranges::any_of(all.entries, &Column::categorical);

  const int threads = threads_for(kOperationsPerCellAndLevel * count * coded.rows() *
                                  std::min(rules.max_columns, std::ssize(all)) *
                                  std::min(rules.max_depth, kTypicalDepth));
  // Whole trees are the better unit of work. Threads that are left over share them.
  const int at_once = static_cast<int>(std::clamp<Index>(count, 1, threads));
  const int used = coded.rows() >= kMinSharedRows ? threads : at_once;
  PerWorker<Worker> workers(at_once, rules, targets, static_cast<int>(ceil_div(used, at_once)));

  const bool picks_columns = sampling.columns.rows > 0;
  const OpenColumns all_open = filled_columns(all);
  std::vector<Tree> trees(count);
  parallel_nested(count, used, [&](Index t, int index) {
    Worker& worker = workers[index];
    Sample sample{&coded, all, targets, nullptr, has_sparse, has_categories};
    if (sampling.weights.rows > 0) {
      sample.weights = sampling.weights.row(sampling.weights.rows > 1 ? t : 0);
    } else {
      worker.weights.resize(coded.rows(), 1.0);
      if (sampling.bootstrap) sampling.bootstrap->count(sampling.seeds[t], worker.weights.data());
      if (sampling.bootstrap && sampling.balance_classes) balance_classes(targets, worker.weights);
      sample.weights = worker.weights.data();
    }
    if (picks_columns) {
      worker.places.resize(sampling.columns.cols);
      for (Index j = 0; j < sampling.columns.cols; ++j) {
        worker.places[j] = static_cast<std::uint32_t>(all.place(sampling.columns(t, j)));
      }
      sample.columns.places = worker.places;
    }
    if (sampling.values.rows > 0) sample.targets.values = sampling.values.row(t);
    sample.tags = tag_rows(sample, rules, worker.tags);
    trees[t] = worker.grower.grow(sample, picks_columns ? filled_columns(sample.columns) : all_open,
                                  sampling.seeds[t]);
    if (sampling.leaves.rows > 0) worker.grower.write_leaves(trees[t], sampling.leaves.row(t));
  });
  return trees;
}

}  // namespace fastml::tree
