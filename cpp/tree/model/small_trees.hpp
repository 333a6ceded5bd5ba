// Prediction of many rows by many small trees, as a booster has. Like QuickScorer (Lucchese and
// others 2015), it tests every split and follows no path, so a vector takes up to 64 rows a step.
//
// 1. Each value becomes a byte: its rank among the thresholds that the trees put on its column.
// 2. A tree's leaves are numbered from left to right, and every row starts at the first.
// 3. The splits are taken parents first. Of the rows that are at the first leaf below a split,
//    those that go right move on to the first leaf of its right child. The categories that a
//    split lists always count as going right; its children change places if need be.
#pragma once

#include <span>
#include <vector>

#include "base/matrix.hpp"
#include "tree/data/cells.hpp"
#include "tree/model/leaf_scan.hpp"
#include "tree/model/tree.hpp"

namespace fastml::tree {

struct Summation;

class SmallTrees {
 public:
  // Whether the trees fit in bytes, and have enough splits per column to repay step 1.
  static bool suits(std::span<const TreeView> trees, Index features);

  explicit SmallTrees(std::span<const TreeView> trees);

  // The same bits as Predictor::sum_values gives by walking.
  template <class T>
  void sum_values(DenseView<T> rows, const Summation& summation, MatrixView<double> out) const;

 private:
  // Gives two columns of a block: one where missing values go left, and one where they go right.
  // A column with more thresholds or categories than a byte can rank has several of these.
  struct Ranking {
    std::int32_t feature;
    // Ascending. Without any, the first column numbers a run of categories from 1, and has 0 for
    // all other values.
    std::vector<double> thresholds;
    std::int32_t first_category = 0;
  };

  void rank_thresholds(std::span<const TreeView> trees);
  std::uint32_t column_of(const Ranking& ranking) const;
  void add_steps(const TreeView& tree, Index split);
  void add_tree(const TreeView& tree);
  template <class T>
  void write_block(DenseView<T> rows, std::uint8_t* block) const;

  // By feature, then by threshold.
  std::vector<Ranking> rankings_;
  std::vector<ScanStep> steps_;
  std::vector<ByteSet> sets_;
  std::vector<double> values_;
  // Where each tree's steps and values start, and then where they end.
  std::vector<Index> step_starts_{0};
  std::vector<Index> value_starts_{0};
};

}  // namespace fastml::tree
