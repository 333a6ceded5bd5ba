// Linkages that need every distance, updated after each merge as by Lance and Williams (1967).
#include <numeric>

#include "cluster/linkage/chain.hpp"
#include "cluster/linkage/linkage.hpp"
#include "pairwise/scan.hpp"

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
    parallel_blocks(count(), kBlock, threads(), [&](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i) {
        if (alive_[i] == kept) continue;
        between(kept, alive_[i]) = combine(kept, gone, cost, alive_[i]);
      }
    });
    sizes_[kept] += sizes_[gone];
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

  // The distance to `other` once a and b have merged at `cost`. Never below both, even by rounding.
  double combine(Index a, Index b, double cost, Index other) const {
    const double from_a = between(a, other), from_b = between(b, other),
                 nearer = std::min(from_a, from_b);
    if (linkage_ == Linkage::single) return nearer;
    if (linkage_ == Linkage::complete) return std::max(from_a, from_b);
    const double size = sizes_[a] + sizes_[b];
    if (linkage_ == Linkage::average) return from_a + sizes_[b] / size * (from_b - from_a);
    const double sum =
        sizes_[a] * from_a + sizes_[b] * from_b + sizes_[other] * (from_a + from_b - cost);
    return std::max({nearer, cost, sum / (size + sizes_[other])});
  }

  std::span<double> distances_;
  Index rows_;
  Linkage linkage_;
  std::vector<Index> alive_;
  std::vector<double> sizes_;
  std::vector<Merge> merges_;
};

}  // namespace

// A thread lays out one strip of the points at a time, and measures it against all earlier ones.
void condensed_distances(MatrixView<const double> points, Norm norm, std::span<double> distances) {
  using namespace pairwise;
  constexpr Index kStripValues = 1 << 15;
  const Fold fold = norm == Norm::manhattan   ? Fold::manhattan
                    : norm == Norm::chebyshev ? Fold::chebyshev
                                              : Fold::squared_distance;
  const Index n = points.rows, panel = simd::routines<simd::TileTable, double>().panel_width;
  const Index width =
      std::min(round_up(ceil_div(kStripValues, points.cols), panel), kReferenceBlock);
  const Index strips = ceil_div(n, width);
  const int threads = threads_for(0.25 * n * n * (points.cols + 4));
  PerWorker<PackedRows<double>> packed(threads);
  parallel_for(strips, threads, [&](Index item, int worker) {
    // The longest go first.
    const Index first = (strips - 1 - item) * width, end = std::min(n, first + width);
    packed[worker].resize(end - first, points.cols);
    packed[worker].fill({0, end - first}, [&](Index i, Index k) { return points(first + i, k); });
    scan(fold, points.row_range({0, end - 1}), packed[worker], 1,
         [&](const Tile<double>& tile, int) {
           for (Index i = tile.queries.begin; i < tile.queries.end; ++i) {
             const Index j = std::max(first, i + 1);
             std::copy_n(&tile.values(i - tile.queries.begin, j - first), end - j,
                         &distances[position(i, j, n)]);
           }
         });
  });
}

std::vector<Merge> matrix_merges(std::span<double> distances, Index rows, Linkage linkage) {
  MatrixClusters clusters(distances, rows, linkage);
  merge_along_chains(clusters);
  return clusters.take_merges();
}

}  // namespace fastml::cluster
