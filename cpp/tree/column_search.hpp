// The best split of one node on one column.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "tree/categories.hpp"
#include "tree/criterion.hpp"
#include "tree/routines.hpp"

namespace fastml::tree {

// What all searches of one node share, and none changes.
struct NodeView {
  const Sample* sample;
  const Rules* rules;
  const Criterion* criterion;
  // Ascending.
  std::span<const Row> rows;
  // With sparse columns: positions[rows[i]] = i. The other entries are stale.
  const std::uint32_t* positions;
  std::span<const Index> order_slots;
  double min_weight;
  Bounds bounds;
  std::uint64_t seed;
  // Differs from that of every node that this search has seen.
  std::uint64_t stamp;
};

struct Split {
  Index column = -1;
  // Of two columns that tie, the one of lower rank wins.
  std::uint64_t rank = 0;
  // The gain, less what a column of very many categories owes to chance.
  double merit = 0;
  Cut cut;
  // Only if it was drawn at random.
  std::optional<double> threshold;
  // Only for a categorical column.
  std::vector<Code> left_codes;

  // The merit that a column of this rank must exceed to take over.
  double bar_for(std::uint64_t other_rank, double tolerance) const {
    if (column < 0) return -kInfinity;
    return other_rank < rank ? merit - tolerance : merit + tolerance;
  }
};

enum class Outcome : std::uint8_t {
  searched,
  // So it is in all descendants.
  constant,
  // Its categories explain no more than chance would.
  noise,
};

class ColumnSearch {
 public:
  // Replaces `best` if this column has a better split.
  Outcome search(const NodeView& node, Index column, std::uint64_t rank, Split& best);

  // The codes of the node's rows, valid until the next call.
  std::pair<Code*, CodeRange> gather(const NodeView& node, const Column& column);

 private:
  // The flag words of a node's rows. One gather serves up to 64 columns.
  struct FlagWords {
    std::uint64_t stamp = 0;
    const void* source = nullptr;
    std::uint64_t varying = 0;
    Buffer<std::uint64_t> words;
  };

  Outcome search_flag(const NodeView& node, const Column& column, Contest& contest);
  Outcome search_sparse(const NodeView& node, const Column& column, Contest& contest);
  Outcome search_categories(const NodeView& node, const Column& column, RandomStream random,
                            Contest& contest, Split& best, double& merit);
  std::optional<double> search_at_random(const NodeView& node, const Column& column,
                                         RandomStream random, Contest& contest);
  void search_codes(const NodeView& node, const Code* codes, CodeRange range, bool has_missing,
                    Contest& contest);
  Key* sort_codes(const Code* codes, Index count, CodeRange range, Strategy strategy);
  Index collect_stored(const NodeView& node, const Column& column);

  const Routines& routines_ = simd::routines<Routines>();
  Buffer<Code> codes_, ranks_;
  Buffer<Key> keys_, spare_keys_;
  std::array<FlagWords, 4> flag_words_;
  SweepScratch scratch_;
  CategoryGroups groups_;
};

}  // namespace fastml::tree
