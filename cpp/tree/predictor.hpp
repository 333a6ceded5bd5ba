// Prediction from many trees. A walk down one tree is a chain of dependent loads and unpredictable
// branches, so many walks (rows, or trees when the rows are few) take one step each in turn,
// without a branch, and those that reach a leaf drop out.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "tree/tree.hpp"

namespace fastml::tree {

class Predictor {
 public:
  // The trees must have passed check_tree, and their arrays must outlive the predictor.
  Predictor(std::vector<TreeView> trees, Index features);

  std::span<const TreeView> trees() const { return trees_; }
  Index features() const { return features_; }
  Index width() const { return trees_[0].width; }

  // out(row, t) = the row's leaf in tree t. Rows is a MatrixView or a CsrView.
  template <class Rows>
  void find_leaves(Rows rows, MatrixView<std::int32_t> out) const;

  // out.row(row) = the sum of the row's leaf values, in the order of the trees. If `skipped` has
  // rows, tree t leaves out the rows whose bit is set in skipped.row(t), lowest bit first.
  template <class Rows>
  void sum_values(Rows rows, MatrixView<const std::uint8_t> skipped, MatrixView<double> out) const;

  // For single walks. A place is a split if it is not negative, and otherwise ~leaf.
  std::int32_t root(Index tree) const { return roots_[tree]; }
  Index feature(std::int32_t split) const { return splits_[split].feature >> 1; }
  template <bool with_categories = true>
  std::int32_t step(std::int32_t place, double value) const {
    const PackedSplit& split = splits_[place];
    const unsigned missing_right = split.feature & 1;
    unsigned right = (value > split.threshold) | (std::isnan(value) & missing_right);
    if (with_categories && std::isnan(split.threshold)) {
      right = missing_right ^ is_listed(split, value);
    }
    return split.children[right];
  }

 private:
  struct [[gnu::packed, gnu::aligned(4)]] PackedSplit {
    // For a set of categories, a NaN whose low bits tell where sets_ holds it.
    double threshold;
    // Twice the column, plus 1 if missing values go right.
    std::uint32_t feature;
    std::int32_t children[2];
  };
  struct Workspace;

  static constexpr std::uint64_t kNanBits = std::uint64_t{0x7ff8} << 48;

  // A set is the bits of its categories below 64, the number of its others, and those.
  bool is_listed(const PackedSplit& split, double value) const {
    const std::uint64_t* set = &sets_[std::bit_cast<std::uint64_t>(split.threshold) ^ kNanBits];
    if (!(0 <= value && value <= INT32_MAX)) return false;
    const auto category = static_cast<std::uint64_t>(value);
    if (category < 64) return set[0] >> category & 1;
    return std::binary_search(set + 2, set + 2 + set[1], category);
  }

  double add_set(std::span<const std::int32_t> categories);
  template <bool with_categories, class T>
  void walk(const T* cells, Workspace& workspace, Index count) const;
  template <class Rows, class Consume>
  void for_each_tile(Rows rows, MatrixView<const std::uint8_t> skipped,
                     const Consume& consume) const;

  std::vector<TreeView> trees_;
  Index features_;
  Buffer<PackedSplit> splits_;
  std::vector<std::int32_t> roots_;
  std::vector<std::uint64_t> sets_;
};

}  // namespace fastml::tree
