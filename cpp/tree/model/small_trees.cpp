#include "tree/model/small_trees.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/parallel.hpp"
#include "simd/slots.hpp"
#include "tree/model/predictor.hpp"

namespace fastml::tree {
namespace {

constexpr Index kMaxSplits = 255;
// A split takes a step for each run of categories that it lists some of.
constexpr std::int32_t kRunLength = 255, kMaxRuns = 64;
constexpr Index kMaxThresholds = simd::SlotTable::kMaxEdges;
// Vectors compare signed bytes, so ranks are stored less this.
constexpr int kBias = 128;
// A walk down one tree costs about as much as ranking this many values.
constexpr Index kRanksPerWalk = 4;

// As in TreeView::goes_right, a NaN threshold sends every number left.
double threshold_of(const TreeView& tree, Index split) {
  return std::isnan(tree.thresholds[split]) ? INFINITY : tree.thresholds[split];
}

std::uint32_t four_times(Index byte) { return static_cast<std::uint8_t>(byte) * 0x01010101u; }

}  // namespace

bool SmallTrees::suits(std::span<const TreeView> trees, Index features) {
  Index splits = 0;
  for (const TreeView& tree : trees) {
    const auto fits = [](std::int32_t category) {
      return 0 <= category && category < kRunLength * kMaxRuns;
    };
    if (tree.width > 1 || tree.splits() > kMaxSplits ||
        !std::ranges::all_of(tree.categories, fits)) {
      return false;
    }
    splits += tree.splits();
  }
  const Index most_rankings = std::min(features, splits) + splits / kMaxThresholds;
  return most_rankings <= std::min(kRanksPerWalk * std::ssize(trees), INT32_MAX / (2 * kScanRows));
}

SmallTrees::SmallTrees(std::span<const TreeView> trees) {
  rank_thresholds(trees);
  for (const TreeView& tree : trees) add_tree(tree);
  values_.resize(values_.size() + LeafScan::kValuePadding);
}

void SmallTrees::rank_thresholds(std::span<const TreeView> trees) {
  // A feature's runs of categories sort before its thresholds.
  std::vector<std::tuple<std::int32_t, bool, double>> tests;
  for (const TreeView& tree : trees) {
    for (Index split = 0; split < tree.splits(); ++split) {
      const std::int32_t feature = tree.features[split];
      const auto listed = tree.listed_categories(split);
      if (listed.empty()) tests.emplace_back(feature, true, threshold_of(tree, split));
      for (std::int32_t run = -1; const std::int32_t category : listed) {
        if (std::exchange(run, category / kRunLength) == category / kRunLength) continue;
        tests.emplace_back(feature, false, run * kRunLength);
      }
    }
  }
  std::ranges::sort(tests);
  tests.erase(std::unique(tests.begin(), tests.end()), tests.end());
  for (const auto& [feature, is_ordered, value] : tests) {
    const Ranking* last = rankings_.empty() ? nullptr : &rankings_.back();
    if (!last || last->feature != feature || last->thresholds.empty() ||
        std::ssize(last->thresholds) == kMaxThresholds) {
      rankings_.push_back({feature, {}, is_ordered ? 0 : static_cast<std::int32_t>(value)});
    }
    if (is_ordered) rankings_.back().thresholds.push_back(value);
  }
}

std::uint32_t SmallTrees::column_of(const Ranking& ranking) const {
  return static_cast<std::uint32_t>((&ranking - rankings_.data()) * 2 * kScanRows);
}

// Leaves `first` and `second` of the new steps to the caller.
void SmallTrees::add_steps(const TreeView& tree, Index split) {
  const auto own = std::ranges::lower_bound(rankings_, tree.features[split], {}, &Ranking::feature);
  auto ranking = own;
  const auto listed = tree.listed_categories(split);
  for (std::int32_t run = -1; const std::int32_t category : listed) {
    if (std::exchange(run, category / kRunLength) != category / kRunLength) {
      for (ranking = own; ranking->first_category != run * kRunLength;) ++ranking;
      steps_.push_back({column_of(*ranking), static_cast<std::int32_t>(sets_.size()), 0, 0, 0});
      sets_.emplace_back();
    }
    const int byte = category % kRunLength + 1;
    sets_.back().bits[byte / 128][byte % 16] |= 1 << (byte / 16 % 8);
  }
  if (!listed.empty()) return;

  const double threshold = threshold_of(tree, split);
  while (ranking->thresholds.empty() || ranking->thresholds.back() < threshold) ++ranking;
  const auto& thresholds = ranking->thresholds;
  const Index rank = std::ranges::lower_bound(thresholds, threshold) - thresholds.begin();
  const bool missing_left = tree.missing_left[split];
  const auto column = static_cast<std::uint32_t>(column_of(*ranking) + !missing_left * kScanRows);
  steps_.push_back({column, -1, four_times(rank + missing_left - kBias), 0, 0});
}

void SmallTrees::add_tree(const TreeView& tree) {
  // Depth first: a child, and the steps that move rows to it.
  std::vector<std::pair<std::int32_t, Range>> stack{{tree.splits() > 0 ? 0 : ~0, {}}};
  while (!stack.empty()) {
    const auto [child, leading] = stack.back();
    stack.pop_back();
    const std::uint32_t next_leaf = four_times(std::ssize(values_) - value_starts_.back());
    for (Index at = leading.begin; at < leading.end; ++at) steps_[at].second = next_leaf;
    if (child < 0) {
      values_.push_back(tree.leaf_values[~child]);
      continue;
    }
    const Index first = std::ssize(steps_);
    add_steps(tree, child);
    for (Index at = first; at < std::ssize(steps_); ++at) steps_[at].first = next_leaf;
    const bool swapped = steps_[first].set >= 0 && !tree.missing_left[child];
    stack.emplace_back(tree.children[2 * child + !swapped], Range{first, std::ssize(steps_)});
    stack.emplace_back(tree.children[2 * child + swapped], Range{});
  }
  step_starts_.push_back(std::ssize(steps_));
  value_starts_.push_back(std::ssize(values_));
}

template <class T>
void SmallTrees::write_block(DenseView<T> rows, std::uint8_t* block) const {
  const auto find_slots = simd::routines<simd::SlotTable>().find_slots;
  double values[kScanRows];
  for (const auto& [feature, thresholds, first_category] : rankings_) {
    for (Index i = 0; i < rows.rows; ++i) values[i] = rows(i, feature);
    if (thresholds.empty()) {
      for (Index i = 0; i < rows.rows; ++i) {
        const double place = values[i] - first_category;
        const int whole = place >= 0 && place < kRunLength ? static_cast<int>(place) : -1;
        block[i] = whole == place ? static_cast<std::uint8_t>(whole + 1) : 0;
      }
    } else {
      find_slots(values, rows.rows, thresholds.data(), std::ssize(thresholds), block);
      // A missing value's slot is 0: the lowest byte, or the highest once 1 is taken from all.
      for (Index i = 0; i < kScanRows; ++i) {
        block[i] -= kBias;
        block[kScanRows + i] = block[i] - 1;
      }
    }
    block += 2 * kScanRows;
  }
}

template <class T>
void SmallTrees::sum_values(DenseView<T> rows, const Summation& summation,
                            MatrixView<double> out) const {
  const LeafScan& scan = simd::routines<LeafScan>();
  const Index trees = std::ssize(step_starts_) - 1;
  const int threads = threads_for(static_cast<double>(rows.rows) *
                                  (4.0 * rankings_.size() + trees + steps_.size() / 32));
  PerWorker<Buffer<std::uint8_t>> blocks(threads, std::ssize(rankings_) * 2 * kScanRows, 0);
  PerWorker<Buffer<double>> all_sums(threads, out.cols * kScanRows);
  parallel_blocks(rows.rows, kScanRows, threads, [&](Range range, int worker) {
    std::uint8_t* block = blocks[worker].data();
    const MatrixView<double> sums{all_sums[worker].data(), out.cols, kScanRows};
    write_block(rows.row_range(range), block);
    for (Index k = 0; k < out.cols; ++k) std::fill_n(sums.row(k), kScanRows, summation.base[k]);
    alignas(kCacheLine) std::uint8_t leaves[kScanRows];
    for (Index t = 0; t < trees; ++t) {
      scan.find_leaves(block, steps_.data() + step_starts_[t],
                       step_starts_[t + 1] - step_starts_[t], sets_.data(), leaves);
      const double* values = &values_[value_starts_[t]];
      double* own = sums.row(summation.outputs.empty() ? 0 : summation.outputs[t]);
      if (summation.precision == Precision::float64) {
        scan.add_values(leaves, values, value_starts_[t + 1] - value_starts_[t], own);
        continue;
      }
      for (Index i = 0; i < kScanRows; ++i) {
        own[i] = static_cast<float>(own[i]) + static_cast<float>(values[leaves[i]]);
      }
    }
    for (Index k = 0; k < out.cols; ++k) {
      for (Index i = 0; i < range.size(); ++i) out(range.begin + i, k) = sums(k, i);
    }
  });
}

template void SmallTrees::sum_values(DenseView<float>, const Summation&, MatrixView<double>) const;
template void SmallTrees::sum_values(DenseView<double>, const Summation&, MatrixView<double>) const;

}  // namespace fastml::tree
