// Grows one tree after another, reusing its memory.
//
// Each node draws from a random stream of its own, seeded by its parent's. So the tree is the same
// in whatever order, and on however many threads, its nodes are split.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tree/data/excerpt.hpp"
#include "tree/grow/draft.hpp"
#include "tree/grow/splitter.hpp"

namespace fastml::tree {

class Grower {
 public:
  Grower(const Rules& rules, const Targets& targets, int threads);

  // `open` marks the columns that may vary.
  Tree grow(const Sample& sample, const OpenColumns& open, std::uint64_t seed);
  // Writes the leaf of each row that took part in `tree`, which must be the last one grown.
  void write_leaves(const Tree& tree, std::int32_t* leaves) const;

 private:
  // A node that has yet to be looked at.
  struct Task {
    Index node;
    std::span<Row> rows;
    Index depth;
    std::uint64_t seed;
    Bounds bounds;
    OpenColumns open;
  };

  // How a node would split. Its rows have been moved already.
  struct Plan {
    double gain;
    Index left_rows;
    double middle;
  };

  std::span<Row> list_rows(const Sample& sample);
  std::optional<Plan> examine(const Sample& sample, Task& task);
  Task make_children(Task& task, const Plan& plan);
  void grow_depth_first(const Sample& sample, Task root, Index defer_below,
                        std::vector<Task>& deferred);
  void grow_subtrees(const Sample& sample, std::vector<Task>& roots);
  void grow_best_first(const Sample& sample, Task root);

  const Rules& rules_;
  int threads_;
  Splitter splitter_;
  Excerpt excerpt_;
  Draft draft_;
  double total_weight_ = 0;
  Index work_since_poll_ = 0;
  Buffer<Row> rows_;
  std::vector<Task> stack_;
  std::vector<OpenColumns> spare_columns_;
};

}  // namespace fastml::tree
