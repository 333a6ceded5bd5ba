// Grows many trees on the same coded columns.
#pragma once

#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "tree/data/problem.hpp"
#include "tree/model/tree.hpp"

namespace fastml::tree {

// Draws rows with replacement, in proportion to their weights if there are any.
class Bootstrap {
 public:
  Bootstrap(Index rows, Index draws, std::span<const double> weights);

  // The length of count()'s result.
  Index rows() const { return counted_rows_; }
  Index draws() const { return draws_; }
  Buffer<std::int32_t> draw(std::uint64_t seed) const;
  // counts[row] = how often draw(seed) holds the row.
  void count(std::uint64_t seed, double* counts) const;
  // The rows that any of these seeds draws, and a bootstrap for those seeds that counts no others.
  std::pair<Bootstrap, std::vector<Index>> among_drawn(std::span<const std::uint64_t> seeds) const;

 private:
  template <class Visit>
  void for_each_draw(std::uint64_t seed, int threads, const Visit& visit) const;

  Index rows_, counted_rows_, draws_;
  // Empty, or each row's place among those that are counted.
  std::vector<Row> places_;
  std::vector<double> cumulative_weights_;
};

// What sets the trees apart.
struct Sampling {
  std::span<const std::uint64_t> seeds;
  // If there is one, its counts are the weights.
  const Bootstrap* bootstrap = nullptr;
  // Whether to give each class of a bootstrap sample the same total weight.
  bool balance_classes = false;
  // No rows, one for all trees, or one per tree.
  MatrixView<const double> weights;
  // No rows, or one per tree. A tree's features then index its row.
  MatrixView<const std::int32_t> columns;
  // No rows, or one per tree: its own target values, as in a round of boosting.
  MatrixView<const double> values;
  // No rows, or one per tree, which receives the leaf of each row that took part.
  MatrixView<std::int32_t> leaves;
};

// Marks `draws` of the rows, each set of them with the same chance, given a uniform number in
// [0, 1) for each row (Knuth's selection sampling).
void select_rows(std::span<const double> uniforms, Index draws, bool* is_selected);

std::vector<Tree> grow_forest(const CodedColumns& coded, const Targets& targets, const Rules& rules,
                              const Sampling& sampling);

}  // namespace fastml::tree
