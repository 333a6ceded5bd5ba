// Prediction from many trees. A walk down one tree is a chain of dependent loads and unpredictable
// branches, so many walks (rows, or trees when the rows are few) take one step each in turn,
// without a branch, so that their cache misses overlap.
//
// Nodes are packed into 8 bytes. Values and thresholds are compared by their keys, which are
// integers in the order of their float32 roundings. Rounding keeps order, so that comparison is
// right unless it ends in a tie, and a tie is settled in float64.
#pragma once

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "tree/data/cells.hpp"
#include "tree/data/types.hpp"
#include "tree/model/key_walk.hpp"
#include "tree/model/tree.hpp"

namespace fastml::tree {

enum class Precision { float64, float32 };

// How leaf values add up to a row's scores; fastml._trees.TreeEnsemble has the definition.
struct Summation {
  // One per score.
  std::vector<double> base;
  // The score that each tree adds its one value to. Empty if each tree has a value for every score.
  std::vector<std::int32_t> outputs;
  Precision precision = Precision::float64;
};

enum class Stop { after_all_trees, when_decided };

class Predictor {
 public:
  // The trees must have passed check_tree, and their arrays must outlive the predictor.
  Predictor(std::vector<TreeView> trees, Index features, Summation summation);

  std::span<const TreeView> trees() const { return trees_; }
  Index features() const { return features_; }
  Index width() const { return trees_[0].width; }
  Index scores() const { return std::ssize(summation_.base); }

  // out(row, t) = the row's leaf in tree t. Rows is a DenseView or a CsrView.
  template <class Rows>
  void find_leaves(Rows rows, MatrixView<std::int32_t> out) const;

  // out.row(row) = the base plus the row's leaf values, in the order of the trees. If `skipped` has
  // rows, tree t leaves out the rows whose bit is set in skipped.row(t), lowest bit first.
  // With Stop::when_decided, the values must lie in [0, 1], and a row's sums may stop as soon as
  // the remaining trees cannot change which is the largest.
  template <class Rows>
  void sum_values(Rows rows, MatrixView<const std::uint8_t> skipped, Stop stop,
                  MatrixView<double> out) const;

 private:
  // A tree's root is followed by one node per entry of its `children`.
  template <class Word>
  struct [[gnu::packed, gnu::aligned(4)]] Node {
    // The threshold's key, or a mark for a set of categories. A leaf's is above every number's.
    std::uint32_t key;
    // From the low end: the column, a bit for missing values going right, and the distance to the
    // left child. A leaf's is 0, so a walk that reaches it stays there.
    Word word;
  };
  // The wide kind is for trees whose columns and distances do not fit in 32 bits together.
  using Nodes = std::variant<Buffer<Node<std::uint32_t>>, Buffer<Node<std::uint64_t>>>;
  struct Shortcut;
  // Consecutive rows as a dense matrix, with their cells' keys or null.
  template <class T>
  struct Block {
    // By rows, if there are keys.
    DenseView<T> cells;
    const std::uint32_t* keys;
    // From one row's cells or keys to the next's. If keys exceed the columns, they come twice: with
    // missing values low, and from 2^column_bits_ on with missing values high.
    Index stride;
    Index first_row;
    MatrixView<const std::uint8_t> skipped;
  };

  template <class Word>
  void pack();
  void list_set_columns();
  template <class T>
  void write_keys(Block<T>& block, Index rows, Buffer<std::uint32_t>& storage) const;
  template <class Word, class T>
  void walk_cells(const Node<Word>* nodes, DenseView<T> cells, Walks& walks,
                  std::int32_t* leaves) const;
  template <class T>
  void walk_keys(const Block<T>& block, Walks& walks, std::int32_t* leaves) const;
  Index tree_at(Index place) const;
  bool settle(Index place, std::uint64_t word, double value) const;
  template <class T>
  void walk_tile(const Block<T>& block, Range trees, std::span<const Index> rows,
                 std::int32_t* leaves) const;
  template <class Rows, class Consume, class IsDone>
  void for_each_tile(Rows rows, MatrixView<const std::uint8_t> skipped, const Consume& consume,
                     const IsDone& is_done) const;

  std::vector<TreeView> trees_;
  Index features_;
  Summation summation_;
  int column_bits_;
  int rounds_per_check_;
  // Each tree's root, and then the number of nodes.
  std::vector<Index> starts_;
  Nodes nodes_;
  // The trees as SmallTrees, once a call has had enough rows. Null if they do not suit that.
  std::shared_ptr<Shortcut> shortcut_;
  // Only with categorical splits: per node, a bit for each category below 63 that goes left, and
  // the highest bit if those that it does not list do.
  std::vector<std::uint64_t> left_categories_;
  // The columns of those splits, whose keys are their categories.
  std::vector<std::int32_t> set_columns_;
  // Not if a split lists a higher category, a column has both sets and thresholds, or a tree is
  // huge.
  bool takes_keys_ = true;
};

}  // namespace fastml::tree
