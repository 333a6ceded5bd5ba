// Summarises the rows of nodes as histograms, merges them, and has them searched.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/parallel.hpp"
#include "boosting/partition.hpp"
#include "boosting/split_search.hpp"

namespace fastml::boosting {

// A node as its histogram sees it.
struct Summary {
  Cell total{};
  Scale scale{};
  // Empty unless it is kept for the subtraction of a child.
  Buffer<Cell> histogram;
  Split best;

  Index count() const { return count_of(total, scale); }
};

struct Task {
  Index node;
  Summary* summary;
  // None if the node is summed only for its sibling's sake.
  std::optional<Question> question;
};

class Histograms {
 public:
  Histograms(const Layout& layout, const BinnedRows& rows, const Partition& partition,
             const Peers& peers);

  // Finds the best split of each task. `summed` are summed from their rows. `derived`, if there is
  // one, comes with its parent's histogram, from which that of summed[0] is subtracted.
  void search(std::span<const Task> summed, const Task* derived, const Derivatives* derivatives);

  // Takes back the summary's histogram, if it has one.
  void release(Summary& summary);

 private:
  // The rows of a task, and how far its histogram is before the search starts.
  struct Source {
    std::vector<Summands> shards;
    double work;
    bool has_plain_groups;
    bool is_kept;
  };
  struct Workspace {
    Buffer<Cell> bundle_tile{kTileCells, Cell{}};
    Buffer<Cell> group_tile{kTileCells};
    Split best[2];
  };

  bool is_worth_keeping(const Task& task) const;
  void start(const Task& task, const Derivatives* derivatives, Source& source);
  void sum_by_rows(const Source& source, Cell* histogram, int runs);
  void sum_mixed_groups(const Source& source, Cell* histogram, int threads);
  void sum_plain_group(Index group, std::span<const Summands> shards, Cell* cells) const;
  void fill_common_slots(const Group& group, Cell total, Cell* cells) const;

  const Layout& layout_;
  const BinnedRows& rows_;
  const Partition& partition_;
  const Peers& peers_;
  // Runs of groups, each with enough cells to be an item of a parallel loop.
  std::vector<Range> batches_;
  Index plain_groups_ = 0;
  Source sources_[2];
  PerWorker<Workspace> workspaces_;
  std::vector<Buffer<Cell>> run_histograms_;
  std::vector<Buffer<Cell>> spare_histograms_;
};

}  // namespace fastml::boosting
