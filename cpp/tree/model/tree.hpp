// The stored form of a tree; fastml._trees.Tree documents the arrays.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "base/index.hpp"

namespace fastml::tree {

template <template <class> class Array>
struct BasicTree {
  Index width = 0;

  Array<std::int32_t> features;
  Array<double> thresholds;
  // Two per split: a later split, or ~leaf.
  Array<std::int32_t> children;
  Array<std::uint8_t> missing_left;
  // Empty if no split is categorical.
  Array<Index> category_starts;
  Array<std::int32_t> categories;

  Array<double> leaf_values;

  // Training statistics. Each is empty if it is unknown, follows from the others, or is not wanted.
  Array<double> leaf_weights;
  Array<std::int32_t> leaf_counts;
  Array<double> leaf_impurities;
  Array<double> split_values;
  Array<double> split_impurities;
  Array<Index> target_starts;
  // If not empty: each point's row of `targets`, in integers of two or four bytes.
  Array<std::uint8_t> target_rows;
  Index target_row_bytes = 0;
  Array<double> targets;

  Index splits() const { return std::ssize(features); }

  Index points() const {
    return target_rows.empty() ? std::ssize(targets) / width
                               : std::ssize(target_rows) / target_row_bytes;
  }

  Index target_row(Index point) const {
    if (target_rows.empty()) return point;
    const std::uint8_t* at = &target_rows[point * target_row_bytes];
    const auto read = [at](auto row) -> Index { return std::memcpy(&row, at, sizeof row), row; };
    return target_row_bytes == 2 ? read(std::uint16_t{}) : read(std::uint32_t{});
  }

  std::span<const std::int32_t> listed_categories(Index split) const {
    if (category_starts.empty()) return {};
    const Index start = category_starts[split];
    return std::span(categories).subspan(start, category_starts[split + 1] - start);
  }

  bool goes_right(Index split, double value) const {
    if (std::isnan(value)) return !missing_left[split];
    const auto listed = listed_categories(split);
    if (listed.empty()) return value > thresholds[split];
    return std::ranges::binary_search(listed, value) == static_cast<bool>(missing_left[split]);
  }

  std::int32_t child(Index split, double value) const {
    return children[2 * split + goes_right(split, value)];
  }
};

template <class T>
using Owned = std::vector<T>;
template <class T>
using Borrowed = std::span<const T>;

using Tree = BasicTree<Owned>;
using TreeView = BasicTree<Borrowed>;

}  // namespace fastml::tree
