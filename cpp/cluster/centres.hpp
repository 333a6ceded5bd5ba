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
#include "simd/relayout.hpp"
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

template <class T>
CompensatedSum squared_norm(const T* values, Index count) {
  CompensatedSum norm;
  simd::routines<BoundTable, T>().compensated_norm(values, count, &norm.sum, &norm.error);
  return norm;
}

// The squared distance to a centre, given its squared norm and its value in each column.
template <class T>
double sparse_squared_distance(SparseRow<T> row, CompensatedSum norm, const auto& centre_at) {
  double stored = 0;
  for (Index at = 0; at < row.size; ++at) {
    const double centre = centre_at(row.columns[at]), difference = row.values[at] - centre;
    stored += difference * difference;
    norm.add(-centre * centre);
  }
  return stored + std::max(norm.sum + norm.error, 0.0);
}

// out(centre, row) is Centres::exact. This reads the centres where they lie. For few rows
// that costs less than laying the centres out by feature.
template <class T, class C>
void squared_distances_in_place(const CsrView<T>& rows, MatrixView<const C> centres,
                                MatrixView<double> out) {
  const int threads = threads_for(centres.rows * (centres.cols + 10.0 * rows.stored()));
  parallel_for(centres.rows, threads, [&](Index c, int) {
    const C* centre = centres.row(c);
    const CompensatedSum norm = squared_norm(centre, centres.cols);
    for (Index i = 0; i < rows.rows; ++i) {
      out(c, i) = sparse_squared_distance(rows.row(i), norm, [&](Index k) { return centre[k]; });
    }
  });
}

template <class T, class C>
void squared_distances_in_place(MatrixView<const T> rows, MatrixView<const C> centres,
                                MatrixView<double> out) {
  const auto& math = simd::routines<simd::RowMathTable, T>();
  const int threads = threads_for(0.5 * centres.rows * rows.rows * rows.cols);
  PerWorker<Buffer<T>> converted(threads, std::is_same_v<T, C> ? 0 : rows.cols);
  parallel_for(centres.rows, threads, [&](Index c, int worker) {
    const T* centre = converted[worker].data();
    if constexpr (std::is_same_v<T, C>) {
      centre = centres.row(c);
    } else {
      std::copy_n(centres.row(c), rows.cols, converted[worker].data());
    }
    for (Index i = 0; i < rows.rows; ++i)
      out(c, i) = math.squared_distance(rows.row(i), centre, rows.cols);
  });
}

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
        by_slot_(kIsDense<Rows> ? count() * slot_stride_ : 0),
        by_feature_(rows.cols * feature_stride_ + slots_),
        norms_(slots_, kInfinity),
        exact_norms_(count()) {
    std::fill_n(by_feature_.end() - slots_, slots_, kIsDense<Rows> ? kInfinity : 0);
    for (Index slot = 0; kIsDense<Rows> && slot < count(); ++slot) {
      std::fill_n(by_slot_.data() + slot * slot_stride_ + rows.cols, slot_stride_ - rows.cols, 0);
    }
  }

  Centres(const Rows& rows, Index count) : Centres(rows, in_order(count)) {}

  static std::vector<std::int32_t> in_order(Index count) {
    std::vector<std::int32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  Index count() const { return std::ssize(order_); }
  Index slots() const { return slots_; }
  std::int32_t centre_in(Index slot) const { return order_[slot]; }
  // Only for dense rows: the centres of sparse ones are too wide to keep twice.
  const T* values(Index slot) const { return by_slot_.data() + slot * slot_stride_; }
  T value(Index slot, Index feature) const { return by_feature_[feature * feature_stride_ + slot]; }

  CentreLayout<T> layout() const {
    return {rows_.cols, slots_, by_slot_.data(), slot_stride_, by_feature_.data(), feature_stride_};
  }

  // Of a dense row's distances, summed in any order, with a margin for `exact` and square roots.
  Rounding<T> dense_rounding() const {
    return {std::min<T>(0.5, 2 * (rows_.cols + 8) * kEpsilon), rows_.cols * kSmallest};
  }

  // Takes new positions. After the first, it can give an upper bound on how far each slot has
  // moved.
  void move_to(MatrixView<const double> centres, T* drift = nullptr) {
    const Index block = feature_block();
    const int threads = threads_for(3.0 * count() * rows_.cols);
    if constexpr (!kIsDense<Rows>) {
      parallel_for(count(), threads, [&](Index slot, int) {
        set_norm(slot, squared_norm(centres.row(order_[slot]), rows_.cols));
      });
      largest_norm_ = *std::max_element(norms_.begin(), norms_.begin() + count());
    }
    const auto move = [&](Range range, int) {
      std::vector<double> steps(count());
      Buffer<T> scratch((count() + 1) * block);
      for (Index first = range.begin; first < range.end; first += block) {
        move_features(centres, {first, std::min(range.end, first + block)}, scratch.data(),
                      drift ? steps.data() : nullptr);
      }
      return steps;
    };
    const auto add = [&](auto& left, auto& right) {
      for (Index slot = 0; slot < count(); ++slot) left[slot] += right[slot];
    };
    const auto steps = parallel_sum(rows_.cols, 4 * block, threads, move, add);
    for (Index slot = 0; drift && slot < count(); ++slot) drift[slot] = drift_bound(steps[slot]);
  }

  // The same for a few positions that are mostly zeros, as sparse rows are.
  void move_to_sparse(MatrixView<const double> centres) {
    if (written_.empty()) std::ranges::fill(by_feature_, 0);
    for (const Index place : written_) by_feature_[place] = 0;
    written_.clear();
    for (Index slot = 0; slot < count(); ++slot) {
      const double* target = centres.row(order_[slot]);
      CompensatedSum norm;
      for (Index k = 0; k < rows_.cols; ++k) {
        if (target[k] == 0) continue;
        written_.push_back(k * feature_stride_ + slot);
        const double value = by_feature_[written_.back()] = target[k];
        norm.add(value * value);
      }
      set_norm(slot, norm);
    }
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
    if constexpr (kIsDense<Rows>) {
      return math_.squared_distance(rows_.row(i), values(slot), rows_.cols);
    } else {
      return sparse_squared_distance(rows_.row(i), exact_norms_[slot],
                                     [&](Index feature) { return value(slot, feature); });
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

  // Features whose values for all slots stay in the first caches.
  Index feature_block() const {
    return std::min(rows_.cols, round_up(ceil_div(2048, count()), 64));
  }

  T drift_bound(double squared_step) const {
    return std::sqrt(squared_step) * (1 + dense_rounding().relative) + kSmallest;
  }

  // Adds each slot's squared step to `steps`, unless that is null.
  void move_features(MatrixView<const double> centres, Range features, T* scratch, double* steps) {
    const auto transpose = simd::routines<simd::RelayoutTable, T>().transpose;
    const Index size = features.size();
    T* columns = &by_feature_[features.begin * feature_stride_];
    T* before = scratch + count() * size;
    const MatrixView<T> held =
        kIsDense<Rows> ? MatrixView<T>{&by_slot_[features.begin], count(), size, slot_stride_}
                       : MatrixView<T>{scratch, count(), size};
    if (steps && !kIsDense<Rows>)
      transpose(columns, feature_stride_, size, count(), held.data, size);
    for (Index slot = 0; slot < count(); ++slot) {
      const double* target = centres.row(order_[slot]) + features.begin;
      if (steps) std::copy_n(held.row(slot), size, before);
      std::copy_n(target, size, held.row(slot));
      if (steps) steps[slot] += math_.squared_distance(before, held.row(slot), size);
    }
    for (Index slot = count(); kIsDense<Rows> && !steps && slot < feature_stride_; ++slot) {
      for (Index k = 0; k < size; ++k) columns[k * feature_stride_ + slot] = kInfinity;
    }
    transpose(held.data, held.stride, count(), size, columns, feature_stride_);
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
  std::vector<Index> written_;  // the places in by_feature_ that move_to_sparse has set
};

}  // namespace fastml::cluster
