// Quantile regression forests (Meinshausen 2006): each tree spreads one vote over the targets in a
// row's leaf, and the quantiles are those of all votes.
#pragma once

#include <span>
#include <vector>

#include "tree/data/problem.hpp"
#include "tree/model/tree.hpp"

namespace fastml::tree {

// Fills tree.target_rows with points of equal weight, each a training row, for each leaf whose
// targets differ. `rows` lists the leaves' rows, leaf after leaf.
void keep_leaf_targets(const Sample& sample, std::span<const Row> rows, std::uint64_t seed,
                       Tree& tree);

// Returns the targets of those among the `rows` training rows that are some tree's points, and
// renumbers the points to match. So trees share one copy, and keep no target that they do not use.
std::vector<double> pool_targets(std::span<Tree> trees, const Targets& targets, Index rows);

// out(row, level * outputs + output) = the least target with at least that share of the votes at
// or below it. leaves(row, t) is the row's leaf in tree t.
void leaf_quantiles(std::span<const TreeView> trees, MatrixView<const std::int32_t> leaves,
                    std::span<const double> levels, MatrixView<double> out);

}  // namespace fastml::tree
