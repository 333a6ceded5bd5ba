#include "tree/model/unfold.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/errors.hpp"

namespace fastml::tree {
namespace {

bool are_offsets(std::span<const Index> starts, Index end) {
  return starts.empty() ||
         (starts.front() == 0 && starts.back() == end && std::ranges::is_sorted(starts));
}

}  // namespace

void check_tree(const TreeView& tree, Index features) {
  const Index splits = tree.splits();
  // With 2 * splits children, none twice, every node but the root has exactly one parent.
  std::vector<std::uint8_t> has_parent(2 * splits + 1);
  bool valid = true;
  for (Index at = 0; at < 2 * splits && valid; ++at) {
    const Index child = tree.children[at];
    valid = child < 0 ? ~child <= splits : at / 2 < child && child < splits;
    valid = valid && !std::exchange(has_parent[child + splits + 1], 1);
  }
  require(valid, "The children of a tree's splits do not form a tree.");
  require(std::ranges::all_of(tree.features, [&](Index j) { return 0 <= j && j < features; }),
          "A tree splits on a column that the data does not have.");
  require(are_offsets(tree.category_starts, std::ssize(tree.categories)) &&
              are_offsets(tree.target_starts, tree.points()),
          "A tree's offsets are out of order.");
  require(std::ranges::all_of(tree.categories, [](Index category) { return category >= 0; }),
          "A tree's categories must not be negative.");
}

Numbering number_nodes(const TreeView& tree) {
  const Index splits = tree.splits();
  std::vector<Index> sizes(splits), depths(splits);
  const auto size_of = [&](Index child) { return child < 0 ? 1 : sizes[child]; };
  for (Index s = splits - 1; s >= 0; --s) {
    sizes[s] = 1 + size_of(tree.children[2 * s]) + size_of(tree.children[2 * s + 1]);
  }
  Numbering numbering{std::vector<Index>(splits), std::vector<Index>(splits + 1),
                      std::vector<Index>(splits + 1)};
  for (Index s = 0; s < splits; ++s) {
    Index node = numbering.split_nodes[s] + 1;
    for (const Index child : tree.children.subspan(2 * s, 2)) {
      (child < 0 ? numbering.leaf_nodes[~child] : numbering.split_nodes[child]) = node;
      (child < 0 ? numbering.leaf_depths[~child] : depths[child]) = depths[s] + 1;
      node += size_of(child);
    }
  }
  return numbering;
}

// A node's impurity is the mean of its children's, plus their mean divergence from it.
SplitStatistics merge_leaves(const TreeView& tree, std::span<const double> leaf_impurities,
                             Impurity impurity, Index outputs) {
  const Index splits = tree.splits(), width = tree.width;
  SplitStatistics merged{std::vector<double>(splits * width), std::vector<double>(splits),
                         std::vector<double>(splits), std::vector<Index>(splits)};
  const auto divergence = [impurity](double child, double parent) {
    if (impurity != Impurity::entropy && impurity != Impurity::poisson) {
      return (child - parent) * (child - parent);
    }
    const double unit = impurity == Impurity::entropy ? std::numbers::log2e : 1;
    return child > 0 && parent > 0 ? unit * child * (std::log(child) - std::log(parent)) : 0;
  };
  const auto weight_of = [&](Index c) { return c < 0 ? tree.leaf_weights[~c] : merged.weights[c]; };
  const auto value_of = [&](Index c) {
    return c < 0 ? &tree.leaf_values[~c * width] : &merged.values[c * width];
  };
  for (Index s = splits - 1; s >= 0; --s) {
    const auto children = tree.children.subspan(2 * s, 2);
    const double weight = merged.weights[s] = weight_of(children[0]) + weight_of(children[1]);
    double* value = &merged.values[s * width];
    for (const Index child : children) {
      const double share = weight_of(child) / weight;
      for (Index k = 0; k < width; ++k) value[k] += share * value_of(child)[k];
      merged.counts[s] += child < 0 ? tree.leaf_counts[~child] : merged.counts[child];
    }
    for (const Index child : children) {
      double apart = 0;
      for (Index k = 0; k < width; ++k) apart += divergence(value_of(child)[k], value[k]);
      const double own = child < 0 ? leaf_impurities[~child] : merged.impurities[child];
      merged.impurities[s] += weight_of(child) / weight * (own + apart / outputs);
    }
  }
  return merged;
}

}  // namespace fastml::tree
