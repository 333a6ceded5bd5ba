#include "tree/grow/draft.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "tree/model/quantiles.hpp"

namespace fastml::tree {
namespace {

// An alpha from the pruning path must prune its own node, though it was rounded differently.
constexpr double kPruningSlack = 1e-12;
constexpr Index kPageNumbers = 2048;

// Medians and clipped values do not follow from the leaves.
bool stores_split_values(const Rules& rules) {
  return rules.impurity == Impurity::absolute_error || !rules.monotonic.empty();
}

}  // namespace

void Draft::reset(Index width, const Rules& rules) {
  if (std::exchange(width_, width) != width) pages_.clear();
  splits_keep_values_ = stores_split_values(rules) || rules.pruning_alpha > 0;
  grafted_pages_.clear();
  pages_used_ = 0;
  room_ = {};
  category_sets.clear();
  nodes.clear();
  nodes.emplace_back().value = new_value();
}

double* Draft::new_value() {
  if (room_.empty()) {
    if (pages_used_ == std::ssize(pages_)) pages_.emplace_back(round_up(kPageNumbers, width_));
    room_ = pages_[pages_used_++];
  }
  return std::exchange(room_, room_.subspan(width_)).data();
}

Index Draft::add_children(Index parent) {
  const Index left = std::ssize(nodes);
  nodes[parent].left = static_cast<std::uint32_t>(left);
  double* left_value = splits_keep_values_ ? new_value() : nodes[parent].value;
  nodes.emplace_back().value = left_value;
  nodes.emplace_back().value = new_value();
  return left;
}

void Draft::graft(Index leaf, Draft subtree) {
  const Index offset = std::ssize(nodes) - 1;
  const auto set_offset = static_cast<std::int32_t>(category_sets.size());
  for (Index i = 0; i < std::ssize(subtree.nodes); ++i) {
    DraftNode& node = (i == 0 ? nodes[leaf] : nodes.emplace_back()) = subtree.nodes[i];
    if (node.left != 0) node.left += offset;
    if (node.category_set >= 0) node.category_set += set_offset;
  }
  std::ranges::move(subtree.category_sets, std::back_inserter(category_sets));
  std::ranges::move(subtree.pages_, std::back_inserter(grafted_pages_));
}

void Draft::prune(double alpha) {
  std::vector<double> costs(nodes.size());
  for (Index i = std::ssize(nodes) - 1; i >= 0; --i) {
    DraftNode& node = nodes[i];
    costs[i] = node.weight / nodes[0].weight * node.impurity + alpha;
    if (node.left == 0) continue;
    const double split_cost = costs[node.left] + costs[node.left + 1];
    if (costs[i] <= split_cost * (1 + kPruningSlack)) {
      node.left = 0;
    } else {
      costs[i] = split_cost;
    }
  }
}

Tree Draft::finish(const Rules& rules, const Sample& sample, std::span<const Row> rows,
                   std::uint64_t seed) const {
  // The splits below each node give every node's place without a walk.
  std::vector<std::int32_t> splits_below(nodes.size() + 1);
  for (Index i = std::ssize(nodes) - 1; i >= 0; --i) {
    const Index left = nodes[i].left;
    splits_below[i] = (1 + splits_below[left] + splits_below[left + 1]) & -(left != 0);
  }
  const Index splits = splits_below[0], leaves = splits + 1;
  const bool keep_all = stores_split_values(rules);
  const Index width = width_;

  Tree tree;
  tree.width = width;
  tree.features.resize(splits);
  tree.thresholds.resize(splits);
  tree.children.resize(2 * splits);
  tree.missing_left.resize(splits);
  if (!category_sets.empty()) tree.category_starts.resize(splits + 1);
  tree.leaf_values.resize(leaves * width);
  tree.leaf_weights.resize(leaves);
  tree.leaf_counts.resize(leaves);
  if (keep_all || !sample.targets.labels) tree.leaf_impurities.resize(leaves);
  if (keep_all) tree.split_values.resize(splits * width);
  if (keep_all) tree.split_impurities.resize(splits);

  struct Place {
    std::int32_t split = -1, leaf = 0;
  };
  std::vector<Place> places(nodes.size());
  std::vector<std::int32_t> sets(category_sets.empty() ? 0 : splits);
  // The splits whose thresholds need the matrix, and their two cells each.
  Buffer<std::int32_t> unread(splits);
  Buffer<Cell> cells(2 * splits);
  Index unread_count = 0;
  places[0].split = 0;
  for (Index i = 0; i < std::ssize(nodes); ++i) {
    const DraftNode& node = nodes[i];
    const auto [split, leaf] = places[i];
    if (split < 0) continue;  // pruned
    if (node.left == 0) {
      for (Index k = 0; k < width; ++k) tree.leaf_values[leaf * width + k] = node.value[k];
      tree.leaf_weights[leaf] = node.weight;
      tree.leaf_counts[leaf] = static_cast<std::int32_t>(node.rows);
      if (!tree.leaf_impurities.empty()) tree.leaf_impurities[leaf] = node.impurity;
      continue;
    }
    const std::int32_t on_left = splits_below[node.left];
    places[node.left] = {split + 1, leaf};
    places[node.left + 1] = {split + 1 + on_left, leaf + on_left + 1};
    for (const Index side : {0, 1}) {
      const Place child = places[node.left + side];
      tree.children[2 * Index{split} + side] =
          splits_below[node.left + side] > 0 ? child.split : ~child.leaf;
    }
    tree.features[split] = node.column;
    const Threshold& threshold = node.threshold;
    const std::int32_t source = sample.columns[node.column].source;
    tree.thresholds[split] = threshold.value;
    unread[unread_count] = split;
    cells[2 * unread_count] = {threshold.below, source};
    cells[2 * unread_count + 1] = {threshold.above, source};
    unread_count += threshold.below != threshold.above;
    tree.missing_left[split] = node.missing_left;
    if (!sets.empty()) sets[split] = node.category_set;
    if (keep_all) {
      std::copy_n(node.value, width, &tree.split_values[split * width]);
      tree.split_impurities[split] = node.impurity;
    }
  }
  Buffer<double> around(2 * unread_count);
  sample.coded->read({cells.data(), cells.data() + 2 * unread_count}, around.data());
  for (Index i = 0; i < unread_count; ++i) {
    tree.thresholds[unread[i]] = threshold_between(around[2 * i], around[2 * i + 1]);
  }
  for (Index split = 0; split < std::ssize(sets); ++split) {
    if (sets[split] >= 0) {
      const auto& set = category_sets[sets[split]];
      tree.categories.insert(tree.categories.end(), set.begin(), set.end());
    }
    tree.category_starts[split + 1] = std::ssize(tree.categories);
  }
  if (rules.keep_targets) keep_leaf_targets(sample, rows, seed, tree);
  return tree;
}

}  // namespace fastml::tree
