#pragma once

#include <limits>

#include "base/buffer.hpp"
#include "base/parallel.hpp"
#include "cluster/linkage/linkage.hpp"
#include "cluster/linkage/nearest.hpp"
#include "simd/tile.hpp"

namespace fastml::cluster {

// Points laid out for the microkernel, in slots that can be rewritten one at a time. An empty slot
// is infinitely far from everything.
class PointPanels {
 public:
  // Slots measured at once: their distances from a few points stay in the first-level cache.
  static constexpr Index kBlock = 4 * simd::kPanelMultiple;

  PointPanels(MatrixView<const double> points, Norm norm)
      : features_(points.cols),
        fold_(norm == Norm::manhattan   ? tile_.manhattan
              : norm == Norm::chebyshev ? tile_.chebyshev
                                        : tile_.squared_distance),
        values_(padded(points.rows) * features_, 0) {
    assign(points.rows, [&](Index i) { return points.row(i); });
  }

  static Index padded(Index count) { return round_up(count, simd::kPanelMultiple); }

  // Fills the first `count` slots from point(slot), and empties those up to padded(count).
  template <class Point>
  void assign(Index count, const Point& point) {
    parallel_blocks(padded(count), kBlock, threads_for(4.0 * count * features_),
                    [&](Range range, int) {
                      for (Index slot = range.begin; slot < range.end; ++slot) {
                        slot < count ? set(slot, point(slot)) : clear(slot);
                      }
                    });
  }

  void set(Index slot, const double* point) {
    double* column = column_of(slot);
    for (Index k = 0; k < features_; ++k) column[k * width_] = point[k];
  }

  void clear(Index slot) { *column_of(slot) = std::numeric_limits<double>::infinity(); }

  // Row i of `out`, of stride kBlock, gets the distances from query i to a block of slots.
  void measure(MatrixView<const double> queries, Range slots, double* out) const {
    fold_({.rows = queries.rows,
           .cols = slots.size(),
           .depth = features_,
           .a = queries.data,
           .a_row_stride = queries.stride,
           .a_depth_stride = 1,
           .b = values_.data() + slots.begin * features_,
           .b_panel_stride = width_ * features_,
           .b_depth_stride = width_,
           .out = out,
           .out_stride = kBlock});
  }

  // The best that keep(distances, block, &best) finds among `count` slots, on all threads.
  template <class Keep>
  Nearest search(const double* point, Index count, const Keep& keep) const {
    const int threads = threads_for(0.5 * count * (features_ + 4));
    return parallel_sum(
        padded(count), kBlock, threads,
        [&](Range range, int) {
          alignas(kCacheLine) double distances[kBlock];
          Nearest best;
          for (Index first = range.begin; first < range.end; first += kBlock) {
            const Range block{first, std::min(range.end, first + kBlock)};
            measure({point, 1, features_}, block, distances);
            keep(distances, block, &best);
          }
          return best;
        },
        // A minimum is the same however it is split, so the parts may follow the threads.
        [](Nearest& left, const Nearest& right) { left = right.cost < left.cost ? right : left; },
        threads);
  }

 private:
  double* column_of(Index slot) {
    return values_.data() + slot / width_ * width_ * features_ + slot % width_;
  }

  const simd::TileRoutines<double>& tile_ = simd::routines<simd::TileTable, double>();
  Index width_ = tile_.panel_width;
  Index features_;
  simd::TileRoutines<double>::Fold fold_;
  Buffer<double> values_;
};

}  // namespace fastml::cluster
