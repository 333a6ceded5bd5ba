#include "tree/model/quantiles.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "base/errors.hpp"
#include "base/parallel.hpp"
#include "base/random.hpp"

namespace fastml::tree {
namespace {

// Keeping every target would make a shallow tree as large as its data. So a tree that would need
// more points than this shares them among its leaves, though each may have kMinLeafPoints.
constexpr Index kTreePoints = 4096;
constexpr Index kMinLeafPoints = 16;
// Points are evenly spaced in the first output alone. For the others they are a random sample, so a
// leaf may have as many times more as there are outputs, up to this.
constexpr Index kMaxPointsFactor = 4;
// Votes that add up to a level but for rounding reach it.
constexpr double kVoteSlack = 1e-12;
constexpr Index kRowBlock = 16;

using Vote = std::pair<double, double>;  // target, weight

void set_target_row(Tree& tree, Index point, Row row) {
  std::uint8_t* at = &tree.target_rows[point * tree.target_row_bytes];
  const auto write = [at](auto narrowed) { std::memcpy(at, &narrowed, sizeof narrowed); };
  tree.target_row_bytes == 2 ? write(static_cast<std::uint16_t>(row)) : write(row);
}

}  // namespace

void keep_leaf_targets(const Sample& sample, std::span<const Row> rows, std::uint64_t seed,
                       Tree& tree) {
  const Index leaves = tree.splits() + 1, outputs = tree.width;
  Index mixed_leaves = 0;
  double mixed_weight = 0;
  for (Index leaf = 0; leaf < leaves; ++leaf) {
    mixed_leaves += tree.leaf_impurities[leaf] > 0;
    mixed_weight += tree.leaf_impurities[leaf] > 0 ? tree.leaf_weights[leaf] : 0;
  }
  if (mixed_leaves == 0) return;
  const Index share = std::max(kMinLeafPoints, kTreePoints / mixed_leaves);
  const Index factor = std::min(outputs, kMaxPointsFactor);
  const Index most_copies = mixed_weight <= kTreePoints ? kTreePoints : factor * share;

  RandomStream random(seed, 2);
  std::vector<Row> points;
  std::vector<std::pair<double, Row>> ranking;
  tree.target_starts.resize(leaves + 1);
  for (Index leaf = 0, first = 0; leaf < leaves; first += tree.leaf_counts[leaf++]) {
    tree.target_starts[leaf] = std::ssize(points);
    if (!(tree.leaf_impurities[leaf] > 0)) continue;
    const std::span<const Row> own = rows.subspan(first, tree.leaf_counts[leaf]);
    const double weight = tree.leaf_weights[leaf];
    const auto is_whole = [&](Row row) {
      return sample.weights[row] == std::floor(sample.weights[row]);
    };
    if (weight <= most_copies && std::ranges::all_of(own, is_whole)) {
      for (const Row row : own) {
        points.insert(points.end(), static_cast<Index>(sample.weights[row]), row);
      }
      continue;
    }
    // Evenly spaced quantiles from a random offset, which is unbiased over the trees.
    ranking.clear();
    for (const Row row : own) ranking.emplace_back(sample.targets.values[row * outputs], row);
    std::ranges::sort(ranking, {}, &std::pair<double, Row>::first);
    const Index count = std::clamp(std::ssize(own), share, factor * share);
    const double offset = random.uniform();
    std::size_t at = 0;
    double reached = sample.weights[ranking[0].second];
    for (Index point = 0; point < count; ++point) {
      const double wanted = (point + offset) / count * weight;
      while (reached < wanted && at + 1 < ranking.size()) {
        reached += sample.weights[ranking[++at].second];
      }
      points.push_back(ranking[at].second);
    }
  }
  tree.target_starts[leaves] = std::ssize(points);
  tree.target_row_bytes = sample.coded->rows() <= UINT16_MAX ? 2 : 4;
  tree.target_rows.resize(points.size() * tree.target_row_bytes);
  for (Index point = 0; point < std::ssize(points); ++point) {
    set_target_row(tree, point, points[point]);
  }
}

std::vector<double> pool_targets(std::span<Tree> trees, const Targets& targets, Index rows) {
  Index all_points = 0;
  for (const Tree& tree : trees) all_points += tree.points();
  if (all_points == 0) return {};
  const auto for_each_point = [&](const auto& visit) {
    parallel_for(std::ssize(trees), threads_for(4.0 * all_points), [&](Index t, int) {
      for (Index point = 0, end = trees[t].points(); point < end; ++point) visit(trees[t], point);
    });
  };
  // First whether a row is a point, and then its place in the pool.
  std::vector<Row> places(rows);
  for_each_point([&](const Tree& tree, Index point) {
    const std::atomic_ref is_point(places[tree.target_row(point)]);
    if (!is_point.load(std::memory_order_relaxed)) is_point.store(1, std::memory_order_relaxed);
  });
  std::vector<double> pool;
  pool.reserve(std::ranges::count(places, 1u) * targets.outputs);
  for (Index row = 0, next = 0; row < rows; ++row) {
    if (places[row] == 0) continue;
    places[row] = static_cast<Row>(next++);
    const double* own = targets.values + row * targets.outputs;
    pool.insert(pool.end(), own, own + targets.outputs);
  }
  for_each_point([&](Tree& tree, Index point) {
    set_target_row(tree, point, places[tree.target_row(point)]);
  });
  return pool;
}

void leaf_quantiles(std::span<const TreeView> trees, MatrixView<const std::int32_t> leaves,
                    std::span<const double> levels, MatrixView<double> out) {
  const Index outputs = trees[0].width;
  const auto gather_votes = [&](Index row, Index o, std::vector<Vote>& votes) {
    votes.clear();
    for (Index t = 0; t < leaves.cols; ++t) {
      const TreeView& tree = trees[t];
      const Index leaf = leaves(row, t);
      const Range points = tree.target_starts.empty()
                               ? Range{}
                               : Range{tree.target_starts[leaf], tree.target_starts[leaf + 1]};
      if (points.size() == 0) votes.emplace_back(tree.leaf_values[leaf * outputs + o], 1.0);
      for (Index point = points.begin; point < points.end; ++point) {
        const Index at = tree.target_row(point) * outputs + o;
        require(at < std::ssize(tree.targets), "A leaf lists a target that its tree lacks.");
        votes.emplace_back(tree.targets[at], 1.0 / points.size());
      }
    }
    // Unlike std::sort, a merge stays in bounds if a damaged model holds NaN.
    std::ranges::stable_sort(votes, {}, &Vote::first);
    for (std::size_t i = 1; i < votes.size(); ++i) votes[i].second += votes[i - 1].second;
  };
  const int threads = threads_for(100.0 * leaves.rows * leaves.cols * outputs);
  parallel_blocks(leaves.rows, kRowBlock, threads, [&](Range range, int) {
    std::vector<Vote> votes;
    for (Index row = range.begin; row < range.end; ++row) {
      check_cancelled();
      for (Index o = 0; o < outputs; ++o) {
        gather_votes(row, o, votes);
        for (Index level = 0; level < std::ssize(levels); ++level) {
          const double wanted = (levels[level] - kVoteSlack) * votes.back().second;
          out(row, level * outputs + o) =
              std::ranges::lower_bound(votes.begin(), votes.end() - 1, wanted, {}, &Vote::second)
                  ->first;
        }
      }
    }
  });
}

}  // namespace fastml::tree
