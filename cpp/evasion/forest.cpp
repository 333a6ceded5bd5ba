#include "evasion/forest.hpp"

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "base/parallel.hpp"

namespace fastml::evasion {

bool ForestArrays::goes_right(Index node, double feature) const {
  if (std::isnan(feature)) return !missing_left[node];
  const auto first = categories.begin() + category_starts[node];
  const auto last = categories.begin() + category_starts[node + 1];
  if (first == last) return !(feature <= thresholds[node]);
  return std::binary_search(first, last, feature) == missing_left[node];
}

Forest::Forest(const ForestArrays& arrays) : arrays_(arrays) {
  const Index count = std::ssize(arrays.features);
  require(count <= std::numeric_limits<std::int32_t>::max(), "The trees have too many nodes.");
  require(trees() > 0 && root(0) == 0 && root(trees()) == count &&
              std::ranges::is_sorted(arrays.tree_starts),
          "The trees do not cover the nodes.");
  require(arrays.category_starts[0] == 0 && std::ranges::is_sorted(arrays.category_starts) &&
              arrays.category_starts[count] <= std::ssize(arrays.categories),
          "A split's categories are out of range.");
  nodes_.assign(count, Node{0, {0}, -1, -1, {-1, -1}});
  for (Index tree = 0; tree < trees(); ++tree) {
    check_cancelled();
    require(root(tree) < root(tree + 1), "A tree has no nodes.");
    for (Index at = root(tree); at < root(tree + 1); ++at) {
      if (arrays.features[at] >= 0) add_split(at, root(tree + 1));
    }
  }
}

void Forest::add_split(Index at, Index tree_end) {
  Node& node = nodes_[at];
  for (const int side : {0, 1}) {
    const Index child = side ? arrays_.right[at] : arrays_.left[at];
    require(at < child && child < tree_end && nodes_[child].parent < 0,
            "A split's children must follow it in its tree, and have no other parent.");
    node.children[side] = static_cast<std::int32_t>(child);
    nodes_[child].parent = static_cast<std::int32_t>(at);
  }
  const Index feature = arrays_.features[at];
  require(feature < std::ssize(arrays_.sources), "A split's feature is out of range.");
  const Index source = arrays_.sources[feature];
  node.column = static_cast<std::int32_t>(source < 0 ? columns() : source);
  if (source < 0) return;
  if (levels(source) == 0) {
    node.below = arrays_.below[at];
    node.above = arrays_.above[at];
    require(node.below < node.above, "A split of a number has no threshold.");
    return;
  }
  node.below = std::numeric_limits<double>::quiet_NaN();
  node.right_levels = std::ssize(sets_);
  sets_.resize(sets_.size() + words(source));
  for (Index level = 0; level < levels(source); ++level) {
    const std::uint64_t bit = arrays_.goes_right(at, arrays_.level_features(level, feature));
    sets_[node.right_levels + level / kWordBits] |= bit << (level % kWordBits);
  }
}

}  // namespace fastml::evasion
