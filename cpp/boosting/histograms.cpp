#include "boosting/histograms.hpp"

#include <algorithm>

#include "boosting/crew.hpp"

namespace fastml::boosting {
namespace {

// Storing a cell and subtracting from it later costs about as much as this many additions of a row.
constexpr double kSubtractionCost = 2.5;
// Likewise for a cell that one thread sums and another merges.
constexpr double kMergeCost = 3;

}  // namespace

Histograms::Histograms(const Layout& layout, const BinnedRows& rows, const Partition& partition,
                       const Peers& peers)
    : layout_(layout),
      rows_(rows),
      partition_(partition),
      peers_(peers),
      workspaces_(crew_size()),
      run_histograms_(partition.shards()) {
  Index first = 0;
  for (Index at = 0; at < std::ssize(layout.groups); ++at) {
    plain_groups_ += rows.is_plain(at);
    const Index cells = layout.groups[at].cells.end - layout.groups[first].cells.begin;
    if (rows.is_plain(at) || cells >= kTileCells / 2 || at + 1 == std::ssize(layout.groups)) {
      batches_.push_back({std::exchange(first, at + 1), at + 1});
    }
  }
}

void Histograms::release(Summary& summary) {
  if (summary.histogram.size()) spare_histograms_.push_back(std::exchange(summary.histogram, {}));
}

// Summing both children of a small node is cheaper than a subtraction. This also bounds the memory
// of the kept histograms by that of the rows. Peers must all decide alike, and keep everything.
bool Histograms::is_worth_keeping(const Task& task) const {
  const double work = static_cast<double>(task.summary->count()) * rows_.row_cost();
  return task.question && (peers_.any() || work > kSubtractionCost * layout_.cells);
}

void Histograms::sum_plain_group(Index group, std::span<const Summands> shards, Cell* cells) const {
  clear(cells, layout_.groups[group].cells.size());
  for (const Summands& summands : shards) rows_.add_plain(group, summands, cells);
}

void Histograms::sum_mixed_groups(const Source& source, Cell* histogram, int threads) {
  if (plain_groups_ == std::ssize(layout_.groups)) return;
  const double mixed_cells = layout_.cells - plain_groups_ * kTileCells;
  crew_for(std::ssize(batches_), crew_threads_for(mixed_cells), [&](Index batch, int) {
    for (Index group = batches_[batch].begin; group < batches_[batch].end; ++group) {
      const Range cells = layout_.groups[group].cells;
      if (!rows_.is_plain(group)) clear(histogram + cells.begin, cells.size());
    }
  });
  crew_for(rows_.parts(), threads, [&](Index part, int worker) {
    rows_.add_part(part, source.shards, histogram, workspaces_[worker].bundle_tile.data());
  });
}

// Each run of shards is summed by one thread, into a histogram of its own.
void Histograms::sum_by_rows(const Source& source, Cell* histogram, int runs) {
  const Index shards = std::ssize(source.shards);
  crew_for(runs, runs, [&](Index run, int worker) {
    if (run > 0) run_histograms_[run].ensure(layout_.cells);
    Cell* own = run > 0 ? run_histograms_[run].data() : histogram;
    const Range some{shards * run / runs, shards * (run + 1) / runs};
    const auto summands = std::span(source.shards).subspan(some.begin, some.size());
    clear(own, layout_.cells);
    for (Index part = 0; part < rows_.parts(); ++part) {
      check_cancelled();
      rows_.add_part(part, summands, own, workspaces_[worker].bundle_tile.data());
    }
    for (Index group = 0; group < std::ssize(layout_.groups); ++group) {
      if (!rows_.is_plain(group)) continue;
      check_cancelled();
      for (const Summands& shard : summands) {
        rows_.add_plain(group, shard, own + layout_.groups[group].cells.begin);
      }
    }
  });
  const auto add_cells = simd::routines<Routines>().add_cells;
  const int merging = crew_threads_for(static_cast<double>(layout_.cells) * (runs - 1));
  crew_blocks(layout_.cells, kTileCells / 8, merging, [&](Range cells, int) {
    for (Index run = 1; run < runs; ++run) {
      add_cells(histogram + cells.begin, &run_histograms_[run][cells.begin], cells.size());
    }
  });
}

// Sums all that cannot wait for the search, which sums a plain group just before it scans it.
void Histograms::start(const Task& task, const Derivatives* derivatives, Source& source) {
  Summary& summary = *task.summary;
  if (spare_histograms_.empty()) spare_histograms_.emplace_back(layout_.cells);
  summary.histogram = std::move(spare_histograms_.back());
  spare_histograms_.pop_back();

  source.shards.clear();
  source.work = 0;
  for (Index shard = 0; shard < partition_.shards(); ++shard) {
    const auto rows = partition_.summed(task.node, shard);
    source.shards.push_back({rows.data(), std::ssize(rows), derivatives, summary.scale});
    source.work += static_cast<double>(rows.size()) * rows_.row_cost();
  }
  source.is_kept = is_worth_keeping(task);

  // Threads share the columns if there are plenty. Otherwise they share the rows, in as many runs
  // as repay their merging, if that keeps more of them busy.
  const int threads = crew_threads_for(source.work);
  const double worthwhile_runs = source.work / (kMergeCost * layout_.cells);
  const auto runs = static_cast<int>(
      std::clamp<double>(worthwhile_runs, 1, std::min<Index>(threads, partition_.shards())));
  const bool has_few_columns = plain_groups_ + rows_.parts() < 4 * threads;
  const bool are_busier = runs == threads || runs > std::max(plain_groups_, rows_.parts());
  source.has_plain_groups = peers_.any() || (runs > 1 && has_few_columns && are_busier);
  if (source.has_plain_groups) {
    sum_by_rows(source, summary.histogram.data(), runs);
    peers_.sum(summary.histogram);
  } else {
    sum_mixed_groups(source, summary.histogram.data(), rows_.parts() > 1 ? threads : 1);
  }
}

void Histograms::fill_common_slots(const Group& group, Cell total, Cell* cells) const {
  Cell sums[kGroupWidth];
  simd::routines<Routines>().sum_lanes(cells, group.cells.size(), sums);
  for (Index lane = 0; lane < group.features.size(); ++lane) {
    const Feature& feature = layout_.features[group.features.begin + lane];
    if (feature.stride == 1) {
      for (int other = 1; other < kGroupWidth; ++other) sums[0] = sums[0] + sums[other];
    }
    Cell& common = cells[lane + feature.common_slot * feature.stride];
    // The difference comes first, since a cell plus the total may overflow.
    common = common + (total - sums[lane]);
  }
}

void Histograms::search(std::span<const Task> summed, const Task* derived,
                        const Derivatives* derivatives) {
  const Index count = std::ssize(summed);
  double work = derived ? 2.0 * layout_.cells : 0;
  for (Index i = 0; i < count; ++i) {
    start(summed[i], derivatives, sources_[i]);
    work += layout_.cells;
    if (plain_groups_ && !sources_[i].has_plain_groups) work += sources_[i].work;
  }

  const auto search_one = [&](Index at, Workspace& workspace) {
    const Group& group = layout_.groups[at];
    Cell* cells = nullptr;
    for (Index i = 0; i < count; ++i) {
      Summary& summary = *summed[i].summary;
      cells = &summary.histogram[group.cells.begin];
      if (!rows_.is_plain(at) || peers_.any()) {
        fill_common_slots(group, summary.total, cells);
      } else if (!sources_[i].has_plain_groups) {
        if (!sources_[i].is_kept) cells = workspace.group_tile.data();
        sum_plain_group(at, sources_[i].shards, cells);
      }
      if (summed[i].question) {
        search_group(layout_, group, cells, *summed[i].question, workspace.best[i]);
      }
    }
    if (derived) {
      Cell* own = &derived->summary->histogram[group.cells.begin];
      simd::routines<Routines>().subtract_cells(own, cells, group.cells.size());
      search_group(layout_, group, own, *derived->question, workspace.best[1]);
    }
  };
  const int threads = crew_threads_for(work);
  crew_for(std::ssize(batches_), threads, [&](Index batch, int worker) {
    for (Index at = batches_[batch].begin; at < batches_[batch].end; ++at) {
      search_one(at, workspaces_[worker]);
    }
  });

  for (Index i = 0; i < count + (derived != nullptr); ++i) {
    const Task& task = i < count ? summed[i] : *derived;
    Split& best = task.summary->best;
    for (int worker = 0; worker < (threads > 1 ? workspaces_.size() : 1); ++worker) {
      Split found = std::exchange(workspaces_[worker].best[i], {});
      if (found.feature && best.loses_to(found.score, *found.feature)) best = std::move(found);
    }
    if (!is_worth_keeping(task)) release(*task.summary);
  }
}

}  // namespace fastml::boosting
