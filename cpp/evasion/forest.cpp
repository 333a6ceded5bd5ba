#include "evasion/forest.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "base/errors.hpp"
#include "base/parallel.hpp"

namespace fastml::evasion {
namespace {

constexpr double kOperationsPerSplit = 100;

// Rises with the value.
std::uint64_t key_of(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value + 0.0);
  return bits >> 63 ? ~bits : bits | std::uint64_t{1} << 63;
}

}  // namespace

Forest::Forest(std::span<const tree::TreeView> trees, const Cuts& cuts)
    : trees_(trees), cuts_(cuts) {
  for (const auto& tree : trees) split_starts_.push_back(split_starts_.back() + tree.splits());
  first_leaf_ = split_starts_.back();
  for (const Index levels : cuts.n_levels) level_starts_.push_back(level_starts_.back() + levels);
  require(cuts.allowed.empty() || std::ssize(cuts.allowed) == level_starts_.back(),
          "The allowed levels do not match the columns.");
  const Index count = 2 * first_leaf() + std::ssize(trees);
  require(count <= std::numeric_limits<std::int32_t>::max(), "The trees have too many nodes.");
  std::vector<Index> set_starts{0};
  for (Index t = 0; t < std::ssize(trees); ++t) {
    roots_.push_back(trees[t].splits() > 0 ? split_starts_[t] : first_leaf(t));
    tree_of_split_.resize(split_starts_[t + 1], static_cast<std::int32_t>(t));
    Index end = set_starts.back();
    for (const Index feature : trees[t].features) {
      if (const Index source = cuts.sources[feature]; source >= 0) end += words(source);
    }
    set_starts.push_back(end);
  }
  nodes_ = Buffer<Node>(count);
  sets_.resize(set_starts.back());
  const int threads = threads_for(kOperationsPerSplit * static_cast<double>(first_leaf()));
  parallel_for(std::ssize(trees), threads, [&](Index t, int) { restate_tree(t, set_starts[t]); });
  number_cuts(threads);
}

void Forest::restate_tree(Index t, Index next_set) {
  const tree::TreeView& tree = trees_[t];
  const Index start = split_starts_[t];
  constexpr Node kLeaf{0, {0}, -1, -1, {-1, -1}};
  std::fill_n(nodes_.data() + start, tree.splits(), kLeaf);
  std::fill_n(nodes_.data() + first_leaf(t), tree.splits() + 1, kLeaf);
  for (Index split = 0; split < tree.splits(); ++split) {
    Node& node = nodes_[start + split];
    for (const int side : {0, 1}) {
      const Index own = tree.children[2 * split + side];
      const Index child = own < 0 ? first_leaf(t) + ~own : start + own;
      node.children[side] = static_cast<std::int32_t>(child);
      nodes_[child].parent = static_cast<std::int32_t>(start + split);
    }
    const Index feature = tree.features[split], source = cuts_.sources[feature];
    node.column = static_cast<std::int32_t>(source < 0 ? columns() : source);
    if (source < 0) continue;
    if (levels(source) == 0) {
      node.below = cuts_.below[start + split];
      node.above = cuts_.above[start + split];
      require(node.below < node.above, "A split of a number has no threshold.");
      continue;
    }
    node.below = std::numeric_limits<double>::quiet_NaN();
    node.right_levels = next_set;
    for (Index word = 0; word < words(source); ++word) {
      const Index first = word * kWordBits, end = std::min(first + kWordBits, levels(source));
      std::uint64_t bits = 0;
      for (Index level = first; level < end; ++level) {
        const std::uint64_t bit = tree.goes_right(split, cuts_.level_features(level, feature));
        bits |= bit << (level - first);
      }
      sets_[next_set++] = bits;
    }
  }
}

// Numbers the cuts of one column from 0, and returns a split for each.
std::vector<std::int32_t> Forest::number_cuts_of(std::span<Keyed> splits) {
  const auto is_before = [&](const Keyed& first, const Keyed& second) {
    const Node &a = nodes_[first.split], &b = nodes_[second.split];
    if (!a.tests_levels()) return std::tie(a.below, a.above) < std::tie(b.below, b.above);
    return std::lexicographical_compare(right_levels(a), right_levels(a) + words(a.column),
                                        right_levels(b), right_levels(b) + words(a.column));
  };
  // Nodes are far apart in memory, so the keys do nearly all of the sorting.
  std::ranges::sort(splits, {}, &Keyed::key);
  if (!std::ranges::is_sorted(splits, is_before)) std::ranges::sort(splits, is_before);
  std::vector<std::int32_t> firsts;
  for (Index at = 0; at < std::ssize(splits); ++at) {
    if (at == 0 || is_before(splits[at - 1], splits[at])) firsts.push_back(splits[at].split);
    cut_of_split_[splits[at].split] = static_cast<std::int32_t>(firsts.size() - 1);
  }
  return firsts;
}

void Forest::number_cuts(int threads) {
  std::vector<std::vector<Keyed>> by_column(columns() + 1);
  for (std::int32_t split = 0; split < first_leaf(); ++split) {
    const Node& node = nodes_[split];
    const std::uint64_t key = node.tests_levels() ? *right_levels(node) : key_of(node.below);
    by_column[node.column].push_back({key, split});
  }
  cut_of_split_.resize(first_leaf());
  std::vector<std::vector<std::int32_t>> firsts(by_column.size());
  parallel_for(std::ssize(by_column), threads,
               [&](Index column, int) { firsts[column] = number_cuts_of(by_column[column]); });
  for (Index column = 0; column < std::ssize(by_column); ++column) {
    const auto start = static_cast<std::int32_t>(cuts());
    for (const Keyed& each : by_column[column]) cut_of_split_[each.split] += start;
    split_of_cut_.insert(split_of_cut_.end(), firsts[column].begin(), firsts[column].end());
  }
}

bool Forest::features_go_right(Index at, const double* features) const {
  const Index t = tree_of_split_[at], split = at - split_starts_[t];
  return trees_[t].goes_right(split, features[trees_[t].features[split]]);
}

}  // namespace fastml::evasion
