// The nearest-neighbour chain (Murtagh 1983): step from cluster to nearest cluster until two point
// at each other, and merge them. It takes at most three searches a merge, and is exact wherever a
// merged cluster is no nearer to a third than both its parts were.
#pragma once

#include <algorithm>
#include <vector>

#include "base/errors.hpp"
#include "base/parallel.hpp"
#include "cluster/linkage/nearest.hpp"

namespace fastml::cluster {

// `clusters` has count(), any(), nearest(slot) and merge(slot, slot, cost). A merge returns true if
// it has renumbered the slots.
template <class Clusters>
void merge_along_chains(Clusters& clusters) {
  std::vector<Nearest> chain;
  while (clusters.count() > 1) {
    check_cancelled();
    if (chain.empty()) chain.push_back({.slot = clusters.any()});
    const Nearest tip = chain.back(), next = clusters.nearest(tip.slot);
    require(next.slot >= 0, "The distances between clusters are not finite.");
    // Rounding can bring a merged cluster a hair nearer to an earlier link. That is a tie.
    const auto is_next = [&](const Nearest& link) { return link.slot == next.slot; };
    if (next.cost < tip.cost && std::ranges::none_of(chain, is_next)) {
      chain.push_back(next);
      continue;
    }
    const Index previous = chain[chain.size() - 2].slot;
    chain.resize(chain.size() - 2);
    if (clusters.merge(previous, tip.slot, tip.cost)) chain.clear();
  }
}

}  // namespace fastml::cluster
