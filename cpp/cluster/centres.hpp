// A set of centres, and the two ways to measure rows against them: `screen` is fast and says how
// wrong it may be, and `exact`, in double from differences, defines which centre is nearest.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "base/parallel.hpp"
#include "cluster/any_rows.hpp"
#include "cluster/bounds.hpp"
#include "simd/row_math.hpp"
#include "simd/tile.hpp"

namespace fastml::cluster {

// Rows screened at once: enough to reuse the centres, few enough to stay in cache.
inline constexpr Index kScreenRows = 8 * simd::kTileRows;

template <class T>
Index vector_lanes() {
  return simd::routines<simd::TileTable, T>().lanes;
}

// A sum that keeps its rounding error, so that most of it can be taken away again.
struct CompensatedSum {
  double sum = 0;
  double error = 0;

  void add(double term) {
    const double total = sum + term, added = total - sum;
    error += (sum - (total - added)) + (term - added);
    sum = total;
  }
};

template <class Rows>
class Centres {
 public:
  using T = typename Rows::Value;

  // One thread's results of `screen`.
  struct Screened {
    explicit Screened(const Centres& centres)
        : slots(centres.slots_), distances(std::min(kScreenRows, centres.rows_.rows) * slots) {}

    T* row(Index i) { return distances.data() + i * slots; }

    Index slots;
    Buffer<T> distances;
    Rounding<T> rounding[kScreenRows] = {};
    Buffer<T> gathered;
  };

  // Slot s holds centre order[s]. Spare slots fill up whole vectors and whole groups.
  Centres(const Rows& rows, std::vector<std::int32_t> order, Index group_size = 1)
      : rows_(rows),
        order_(std::move(order)),
        slots_(round_up(count(), std::max(group_size, lanes_))),
        slot_stride_(round_up(rows.cols, lanes_)),
        // An odd number of vectors spreads a column over the cache's sets. Sparse rows are too
        // wide to pad: their spare slots read on into the next feature, and have infinite norms.
        feature_stride_(kIsDense<Rows> ? (slots_ / lanes_ | 1) * lanes_ : count()),
        by_slot_(count() * slot_stride_, 0),
        by_feature_(rows.cols * feature_stride_ + slots_, kIsDense<Rows> ? kInfinity : 0),
        norms_(slots_, kInfinity),
        exact_norms_(count()) {}

  Centres(const Rows& rows, Index count) : Centres(rows, in_order(count)) {}

  static std::vector<std::int32_t> in_order(Index count) {
    std::vector<std::int32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  Index count() const { return std::ssize(order_); }
  Index slots() const { return slots_; }
  std::int32_t centre_in(Index slot) const { return order_[slot]; }
  const T* values(Index slot) const { return by_slot_.data() + slot * slot_stride_; }

  CentreLayout<T> layout() const {
    return {rows_.cols, slots_, by_slot_.data(), slot_stride_, by_feature_.data(), feature_stride_};
  }

  // Of a dense row's distances, summed in any order, with a margin for `exact` and square roots.
  Rounding<T> dense_rounding() const {
    return {std::min<T>(0.5, 2 * (rows_.cols + 8) * kEpsilon), rows_.cols * kSmallest};
  }

  // Takes new positions. If asked, gives an upper bound on how far each slot has moved.
  void move_to(MatrixView<const double> centres, T* drift = nullptr) {
    const Index d = rows_.cols;
    const int threads = threads_for(2.0 * count() * d);
    PerWorker<Buffer<T>> rounded(threads, d);
    parallel_blocks(count(), ceil_div(kValuesPerItem, d), threads, [&](Range range, int worker) {
      for (Index slot = range.begin; slot < range.end; ++slot) {
        T* target = rounded[worker].data();
        T* held = by_slot_.data() + slot * slot_stride_;
        std::copy_n(centres.row(order_[slot]), d, target);
        if (drift) {
          const double distance = std::sqrt(math_.squared_distance(held, target, d));
          drift[slot] = distance * (1 + dense_rounding().relative) + kSmallest;
        }
        std::copy_n(target, d, held);
        if constexpr (!kIsDense<Rows>) measure_norm(slot);
      }
    });
    const Index block = std::max<Index>(16, kValuesPerItem / 4 / count());
    parallel_blocks(d, block, threads, [&](Range range, int) {
      for (Index slot = 0; slot < count(); ++slot) {
        for (Index k = range.begin; k < range.end; ++k) {
          by_feature_[k * feature_stride_ + slot] = values(slot)[k];
        }
      }
    });
    largest_norm_ = *std::max_element(norms_.begin(), norms_.begin() + count());
  }

  // The same for positions that are mostly zeros, as sparse rows are: writes only what changes.
  void move_to_sparse(MatrixView<const double> centres) {
    parallel_for(count(), threads_for(1.0 * count() * rows_.cols), [&](Index slot, int) {
      const double* target = centres.row(order_[slot]);
      T* held = by_slot_.data() + slot * slot_stride_;
      CompensatedSum norm;
      for (Index k = 0; k < rows_.cols; ++k) {
        if (std::abs(target[k]) + std::abs(held[k]) == 0) continue;
        const double value = by_feature_[k * feature_stride_ + slot] = held[k] = target[k];
        norm.add(value * value);
      }
      set_norm(slot, norm);
    });
    largest_norm_ = *std::max_element(norms_.begin(), norms_.begin() + count());
  }

  // The squared distances from up to kScreenRows ascending rows to all slots.
  void screen(std::span<const Index> which, Screened& out) const {
    const Index size = std::ssize(which);
    if constexpr (kIsDense<Rows>) {
      MatrixView<const T> block = rows_.row_range({which[0], which[0] + size});
      if (which.back() - which[0] >= size) {
        out.gathered.ensure(size * rows_.cols);
        for (Index i = 0; i < size; ++i) {
          std::copy_n(rows_.row(which[i]), rows_.cols, out.gathered.data() + i * rows_.cols);
        }
        block = {out.gathered.data(), size, rows_.cols};
      }
      tile_.squared_distance({.rows = size,
                              .cols = slots_,
                              .depth = rows_.cols,
                              .a = block.data,
                              .a_row_stride = block.stride,
                              .a_depth_stride = 1,
                              .b = by_feature_.data(),
                              .b_panel_stride = tile_.panel_width,
                              .b_depth_stride = feature_stride_,
                              .out = out.distances.data(),
                              .out_stride = slots_});
      std::fill_n(out.rounding, size, dense_rounding());
    } else {
      for (Index i = 0; i < size; ++i) {
        const SparseRow<T> row = rows_.row(which[i]);
        const T norm = math_.dot(row.values, row.values, row.size);
        bounds_.sparse_distances(layout(), norms_.data(), norm, row.values, row.columns, row.size,
                                 out.row(i));
        // This overflows, and so disowns the distances, before any of them can.
        const T reach = 4 * (norm + largest_norm_);
        out.rounding[i] = {8 * kEpsilon, (row.size + 8) * (reach * (kEpsilon / 4) + kSmallest)};
      }
    }
  }

  double exact(Index i, Index slot) const {
    const T* centre = values(slot);
    if constexpr (kIsDense<Rows>) {
      return math_.squared_distance(rows_.row(i), centre, rows_.cols);
    } else {
      const SparseRow<T> row = rows_.row(i);
      CompensatedSum elsewhere = exact_norms_[slot];
      double stored = 0;
      for (Index at = 0; at < row.size; ++at) {
        const double value = centre[row.columns[at]], difference = row.values[at] - value;
        stored += difference * difference;
        elsewhere.add(-value * value);
      }
      return stored + std::max(elsewhere.sum + elsewhere.error, 0.0);
    }
  }

  // A screened squared distance, or the exact one if cancellation or T's range has spoilt it.
  double trusted(Index i, Index slot, T screened, Rounding<T> rounding) const {
    constexpr T kMargin = sizeof(T) == 4 ? 1e3 : 1e10;
    const bool sound = screened > kMargin * rounding.absolute && screened < kInfinity;
    return sound ? screened : exact(i, slot);
  }

 private:
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
  static constexpr T kSmallest = std::numeric_limits<T>::min();
  // Enough to hide the cost of handing out a work item.
  static constexpr Index kValuesPerItem = 1 << 14;

  void measure_norm(Index slot) {
    // Independent sums, which the compiler turns into vectors. Rows are padded to whole ones.
    constexpr Index kChains = 16 / sizeof(T);
    CompensatedSum chains[kChains], norm;
    for (Index k = 0; k < slot_stride_; k += kChains) {
      for (Index c = 0; c < kChains; ++c) {
        const double value = values(slot)[k + c];
        chains[c].add(value * value);
      }
    }
    for (const CompensatedSum& chain : chains) {
      norm.add(chain.sum);
      norm.error += chain.error;
    }
    set_norm(slot, norm);
  }

  void set_norm(Index slot, CompensatedSum norm) {
    exact_norms_[slot] = norm;
    norms_[slot] = norm.sum + norm.error;
  }

  const simd::TileRoutines<T>& tile_ = simd::routines<simd::TileTable, T>();
  const simd::RowMath<T>& math_ = simd::routines<simd::RowMathTable, T>();
  const BoundRoutines<T>& bounds_ = simd::routines<BoundTable, T>();
  Index lanes_ = tile_.lanes;
  Rows rows_;
  std::vector<std::int32_t> order_;
  Index slots_;
  Index slot_stride_;
  Index feature_stride_;
  Buffer<T> by_slot_;
  Buffer<T> by_feature_;
  Buffer<T> norms_;
  std::vector<CompensatedSum> exact_norms_;
  T largest_norm_ = 0;
};

}  // namespace fastml::cluster
