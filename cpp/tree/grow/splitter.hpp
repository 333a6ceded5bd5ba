// Splits one node: draws the columns, finds the best split among them, and moves the rows.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/parallel.hpp"
#include "tree/grow/draft.hpp"
#include "tree/split/column_search.hpp"

namespace fastml::tree {

// Threads share the columns of a node only if it has this many rows.
inline constexpr Index kMinChunkedRows = 512;

// One bit per column: set until a node or one of its ancestors finds the column constant.
using OpenColumns = std::vector<std::uint64_t>;

struct Division {
  Index left_rows;
  Threshold threshold;
  bool missing_left;
  // For a categorical column: the categories that go the other way than missing values, ascending.
  std::span<const std::int32_t> categories;
};

class Splitter {
 public:
  // Large nodes search their columns on up to `threads` threads.
  Splitter(const Rules& rules, const Targets& targets, int threads);

  // Makes these ascending rows the node, and writes its prediction to `value`.
  NodeSummary load(const Sample& sample, std::span<Row> rows, double* value);

  // The node's best split, or null. The result depends on `seed` and not on earlier calls.
  const Split* find(std::uint64_t seed, Bounds bounds, double min_weight, OpenColumns& open);

  // The gain of that split, rounded up.
  double gain() const { return criterion_->true_gain(best_.cut.gain + criterion_->tolerance()); }

  // Moves the left child's rows to the front. Both children's rows stay ascending.
  Division divide();

 private:
  void list_all_columns(const OpenColumns& open);
  void sum_flag_runs();
  void draw_columns(RandomStream& random, const OpenColumns& open, Index least);
  bool search_candidates(OpenColumns& open);
  void search_in_chunks();
  Division divide_numbers(const Column& column, const Code* codes, CodeRange range);
  Division divide_categories(const Column& column, Code* codes);
  Parting move_rows(const Code* codes, Sides sides);

  const Rules& rules_;
  const Routines& routines_ = simd::routines<Routines>();
  std::unique_ptr<Criterion> by_weights_, by_tallies_;
  // Whichever of those two holds the node.
  Criterion* criterion_ = nullptr;
  PerWorker<ColumnSearch> searches_;
  NodeView node_{};
  std::span<Row> rows_;
  const double* value_ = nullptr;
  Split best_;

  // With room for all columns.
  Buffer<Candidate> candidate_room_;
  std::span<Candidate> candidates_;
  std::vector<FlagSums> flag_sums_;
  // The identity between nodes; `swaps_` tells how to restore it.
  std::vector<std::uint32_t> column_order_;
  Buffer<std::uint32_t> swaps_;
  Index drawn_ = 0;
  std::vector<std::uint32_t> positions_;
  std::vector<Index> order_slots_;
  Buffer<Code> category_places_;
  std::vector<std::int32_t> categories_;
  Buffer<Row> left_rows_, right_rows_;
};

}  // namespace fastml::tree
