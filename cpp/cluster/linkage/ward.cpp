// Ward's linkage from centroids: joining clusters of sizes a and b costs their squared distance
// over 1/a + 1/b. All pairs of mutually nearest clusters can merge at once, which makes rounds of
// searches that run as tiles on all threads. If many clusters share one neighbour, rounds merge
// too few, and a chain finishes the job in quadratic time.
#include "cluster/linkage/chain.hpp"
#include "cluster/linkage/point_panels.hpp"

namespace fastml::cluster {
namespace {

constexpr Index kQueries = 4 * simd::kTileRows;
// A chain makes three searches a merge, each several times dearer than one in a tile.
constexpr Index kSearchesPerMerge = 12;
// What the bookkeeping of a round costs, in searches.
constexpr Index kRoundOverhead = 16;

class WardClusters {
 public:
  explicit WardClusters(MatrixView<double> points)
      : centroids_(points),
        panels_(points, Norm::squared_euclidean),
        inverse_sizes_(PointPanels::padded(points.rows), 1),
        slots_(points.rows),
        count_(points.rows) {
    for (Index i = 0; i < count_; ++i) slots_[i].row = i;
  }

  Index count() const { return count_; }
  Index any() const { return std::ranges::find_if(slots_, &Slot::size) - slots_.begin(); }
  std::vector<Merge> take_merges() { return std::move(merges_); }

  Nearest nearest(Index slot) const {
    return panels_.search(
        centroid(slot), std::ssize(slots_),
        [&](double* distances, Range block, Nearest* best) { keep(slot, distances, block, best); });
  }

  bool merge(Index a, Index b, double cost) {
    join(std::min(a, b), std::max(a, b), cost);
    const bool is_thin = 4 * count_ < 3 * std::ssize(slots_);
    if (is_thin) compact();
    return is_thin;
  }

  void merge_in_rounds() {
    for (Index allowance = 3 * count_; count_ > 1 && allowance > 0;) {
      allowance -= find_missing_neighbours() + kRoundOverhead;
      for (Index a = 0; a < std::ssize(slots_); ++a) {
        const auto [cost, b] = slots_[a].neighbour;
        if (b <= a || slots_[b].neighbour.slot != a) continue;
        join(a, b, cost);
        allowance += kSearchesPerMerge;
      }
      compact();
    }
  }

 private:
  struct Slot {
    Index row = 0;   // one of the cluster's rows, where its centroid is kept
    Index size = 1;  // 0 once it has joined another
    double height = 0;
    Nearest neighbour;
    bool has_changed = false;
  };

  double* centroid(Index slot) const { return centroids_.row(slots_[slot].row); }

  void keep(Index slot, double* distances, Range block, Nearest* best) const {
    if (block.begin <= slot && slot < block.end) distances[slot - block.begin] = Nearest{}.cost;
    routines_.ward(distances, inverse_sizes_.data() + block.begin, inverse_sizes_[slot],
                   block.begin, block.size(), best);
  }

  Index find_missing_neighbours() {
    std::vector<Index> missing;
    for (Index slot = 0; slot < count_; ++slot) {
      if (slots_[slot].neighbour.slot < 0) missing.push_back(slot);
    }
    const Index d = centroids_.cols, end = PointPanels::padded(count_);
    const int threads = threads_for(0.25 * missing.size() * count_ * (d + 4));
    PerWorker<Buffer<double>> scratch(threads, kQueries * (PointPanels::kBlock + d));
    parallel_blocks(std::ssize(missing), kQueries, threads, [&](Range range, int worker) {
      double* distances = scratch[worker].data();
      const MatrixView<double> queries{distances + kQueries * PointPanels::kBlock, range.size(), d};
      const Index* slots = missing.data() + range.begin;
      Nearest best[kQueries];
      for (Index i = 0; i < range.size(); ++i) std::copy_n(centroid(slots[i]), d, queries.row(i));
      for (Index first = 0; first < end; first += PointPanels::kBlock) {
        const Range block{first, std::min(end, first + PointPanels::kBlock)};
        panels_.measure(queries, block, distances);
        for (Index i = 0; i < range.size(); ++i) {
          keep(slots[i], distances + i * PointPanels::kBlock, block, best + i);
        }
      }
      for (Index i = 0; i < range.size(); ++i) slots_[slots[i]].neighbour = best[i];
    });
    return std::ssize(missing);
  }

  void join(Index a, Index b, double cost) {
    Slot &kept = slots_[a], &gone = slots_[b];
    // Rounding must not put a merge below those of its parts.
    kept.height = std::max({2 * cost, kept.height, gone.height});
    merges_.push_back({kept.row, gone.row, kept.height});
    kept.size += gone.size;
    const double share = 1.0 * gone.size / kept.size;
    double* mean = centroid(a);
    const double* other = centroid(b);
    for (Index k = 0; k < centroids_.cols; ++k) mean[k] += share * (other[k] - mean[k]);
    inverse_sizes_[a] = 1.0 / kept.size;
    panels_.set(a, mean);
    panels_.clear(b);
    gone.size = 0;
    kept.has_changed = gone.has_changed = true;
    --count_;
  }

  // Drops the empty slots, and forgets neighbours that have changed.
  void compact() {
    std::vector<Index> renumbered(slots_.size());
    Index next = 0;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      renumbered[i] = slots_[i].has_changed ? -1 : next;
      if (slots_[i].size > 0) slots_[next++] = slots_[i];
    }
    slots_.resize(count_);
    for (Index i = 0; i < count_; ++i) {
      Slot& slot = slots_[i];
      if (slot.neighbour.slot >= 0) slot.neighbour.slot = renumbered[slot.neighbour.slot];
      slot.has_changed = false;
      inverse_sizes_[i] = 1.0 / slot.size;
    }
    panels_.assign(count_, [&](Index slot) { return centroid(slot); });
  }

  const NearestTable& routines_ = simd::routines<NearestTable>();
  MatrixView<double> centroids_;
  PointPanels panels_;
  Buffer<double> inverse_sizes_;
  std::vector<Slot> slots_;
  Index count_;
  std::vector<Merge> merges_;
};

}  // namespace

std::vector<Merge> ward_merges(MatrixView<double> points) {
  WardClusters clusters(points);
  clusters.merge_in_rounds();
  merge_along_chains(clusters);
  return clusters.take_merges();
}

}  // namespace fastml::cluster
