// Linkages that need every distance, updated after each merge as by Lance and Williams (1967).
#include <numeric>

#include "cluster/linkage/chain.hpp"
#include "cluster/linkage/point_panels.hpp"

namespace fastml::cluster {
namespace {

// Where the distance between rows i < j stands in the upper triangle.
Index position(Index i, Index j, Index rows) { return i * (2 * rows - i - 3) / 2 + j - 1; }

class MatrixClusters {
 public:
  MatrixClusters(std::span<double> distances, Index rows, Linkage linkage)
      : distances_(distances), rows_(rows), linkage_(linkage), alive_(rows), sizes_(rows, 1) {
    std::iota(alive_.begin(), alive_.end(), 0);
  }

  Index count() const { return std::ssize(alive_); }
  Index any() const { return alive_[0]; }
  std::vector<Merge> take_merges() { return std::move(merges_); }

  Nearest nearest(Index a) const {
    return parallel_sum(
        count(), kBlock, threads(),
        [&](Range range, int) {
          Nearest best;
          for (Index i = range.begin; i < range.end; ++i) {
            const Index b = alive_[i];
            if (b != a && between(a, b) < best.cost) best = {between(a, b), b};
          }
          return best;
        },
        [](Nearest& left, const Nearest& right) { left = right.cost < left.cost ? right : left; });
  }

  bool merge(Index a, Index b, double cost) {
    const Index gone = std::min(a, b), kept = std::max(a, b);
    merges_.push_back({gone, kept, cost});
    alive_.erase(std::ranges::lower_bound(alive_, gone));
    sizes_[kept] += sizes_[gone];
    const double share = sizes_[gone] / sizes_[kept];
    parallel_blocks(count(), kBlock, threads(), [&](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i) {
        if (alive_[i] == kept) continue;
        double& distance = between(kept, alive_[i]);
        distance = combine(distance, between(gone, alive_[i]), share);
      }
    });
    return false;
  }

 private:
  static constexpr Index kBlock = 1024;
  // Half of the distances of a cluster lie in a column, and each misses the cache.
  static constexpr double kOperationsPerDistance = 50;

  int threads() const { return threads_for(kOperationsPerDistance * count()); }

  double& between(Index a, Index b) const {
    return distances_[position(std::min(a, b), std::max(a, b), rows_)];
  }

  // Never below both, even by rounding.
  double combine(double kept, double gone, double gone_share) const {
    if (linkage_ == Linkage::single) return std::min(kept, gone);
    if (linkage_ == Linkage::complete) return std::max(kept, gone);
    return kept + gone_share * (gone - kept);
  }

  std::span<double> distances_;
  Index rows_;
  Linkage linkage_;
  std::vector<Index> alive_;
  std::vector<double> sizes_;
  std::vector<Merge> merges_;
};

}  // namespace

void condensed_distances(MatrixView<const double> points, Norm norm, std::span<double> distances) {
  constexpr Index kQueries = 4 * simd::kTileRows, kBlock = PointPanels::kBlock;
  const PointPanels panels(points, norm);
  const Index n = points.rows;
  const int threads = threads_for(0.25 * n * n * (points.cols + 4));
  PerWorker<Buffer<double>> tiles(threads, kQueries * kBlock);
  parallel_blocks(n, kQueries, threads, [&](Range rows, int worker) {
    for (Index first = rows.begin / kBlock * kBlock; first < n; first += kBlock) {
      const Range block{first, std::min(n, first + kBlock)};
      panels.measure(points.row_range(rows), block, tiles[worker].data());
      for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = std::max(first, i + 1); j < block.end; ++j) {
          distances[position(i, j, n)] = tiles[worker][(i - rows.begin) * kBlock + j - first];
        }
      }
    }
  });
}

std::vector<Merge> matrix_merges(std::span<double> distances, Index rows, Linkage linkage) {
  MatrixClusters clusters(distances, rows, linkage);
  merge_along_chains(clusters);
  return clusters.take_merges();
}

}  // namespace fastml::cluster
