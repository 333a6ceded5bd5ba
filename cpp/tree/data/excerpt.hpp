// A node's rows lie scattered over all the data: each costs a cache line and a page in every array,
// for a few bytes. Copied side by side, they stay in cache while the node's whole subtree grows.
#pragma once

#include <span>
#include <vector>

#include "tree/data/problem.hpp"

namespace fastml::tree {

class Excerpt {
 public:
  // Whether a copy pays for a node of this many rows at this depth.
  static bool pays(const Sample& sample, const Rules& rules, Index rows, Index depth);

  // Copies these rows, and renumbers them from 0. The result is valid until the next call.
  Sample copy(const Sample& sample, std::span<Row> rows);
  // Gives the rows their own numbers again, in whatever order they now stand.
  void restore(std::span<Row> rows) const;

 private:
  std::vector<Row> origins_;
  std::vector<Column> columns_;
  Buffer<std::uint8_t> records_;
  Buffer<std::uint64_t> flag_words_;
  Buffer<double> weights_, values_;
  Buffer<std::int32_t> labels_;
  Buffer<RowTag> tags_;
};

}  // namespace fastml::tree
