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

// out(centre, row) is a squared distance. This reads the centres where they lie. For few
// sparse rows that costs less than laying the centres out by feature.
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
        by_slot_(kIsDense<Rows> ? count() * slot_stride_ : 0, 0),
        by_feature_(rows.cols * feature_stride_ + slots_),
        norms_(slots_, kInfinity),
        exact_norms_(count()) {
    if constexpr (kIsDense<Rows>) {
      std::ranges::fill(by_feature_, kInfinity);
    } else {
      std::fill_n(by_feature_.end() - slots_, slots_, 0);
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
    if constexpr (!kIsDense<Rows>) return move_by_feature(centres, drift);
    const Index d = rows_.cols;
    const int threads = threads_for(2.0 * count() * d);
    PerWorker<Buffer<T>> rounded(threads, d);
    parallel_blocks(count(), ceil_div(kValuesPerItem, d), threads, [&](Range range, int worker) {
      for (Index slot = range.begin; slot < range.end; ++slot) {
        T* target = rounded[worker].data();
        T* held = by_slot_.data() + slot * slot_stride_;
        std::copy_n(centres.row(order_[slot]), d, target);
        if (drift) drift[slot] = drift_bound(math_.squared_distance(held, target, d));
        std::copy_n(target, d, held);
      }
    });
    parallel_blocks(d, feature_block(), threads, [&](Range range, int) {
      for (Index slot = 0; slot < count(); ++slot) {
        for (Index k = range.begin; k < range.end; ++k) {
          by_feature_[k * feature_stride_ + slot] = values(slot)[k];
        }
      }
    });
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
  // Enough to hide the cost of handing out a work item.
  static constexpr Index kValuesPerItem = 1 << 14;

  // Features whose values for all slots stay in the first cache.
  Index feature_block() const { return std::max<Index>(16, kValuesPerItem / 4 / count()); }

  T drift_bound(double squared_step) const {
    return std::sqrt(squared_step) * (1 + dense_rounding().relative) + kSmallest;
  }

  void move_by_feature(MatrixView<const double> centres, T* drift) {
    const Index slots = count(), block = feature_block();
    const int threads = threads_for(4.0 * slots * rows_.cols);
    parallel_for(slots, threads, [&](Index slot, int) {
      set_norm(slot, squared_norm(centres.row(order_[slot]), rows_.cols));
    });
    largest_norm_ = *std::max_element(norms_.begin(), norms_.begin() + count());

    const auto move = [&](Range range, int) {
      std::vector<double> steps(slots);
      Buffer<T> before(block * slots);
      for (Index first = range.begin; first < range.end; first += block) {
        const Index size = std::min(block, range.end - first);
        T* now = &by_feature_[first * slots];
        if (drift) std::copy_n(now, size * slots, before.data());
        for (Index slot = 0; slot < slots; ++slot) {
          const double* target = centres.row(order_[slot]) + first;
          T* held = now + slot;
          for (Index k = 0; k < size; ++k) held[k * slots] = target[k];
        }
        for (Index at = 0; drift && at < size * slots; at += slots) {
          for (Index slot = 0; slot < slots; ++slot) {
            const double step = double{now[at + slot]} - before[at + slot];
            steps[slot] += step * step;
          }
        }
      }
      return steps;
    };
    const auto steps = parallel_sum(rows_.cols, block, threads, move, [&](auto& left, auto& right) {
      for (Index slot = 0; slot < slots; ++slot) left[slot] += right[slot];
    });
    for (Index slot = 0; drift && slot < slots; ++slot) drift[slot] = drift_bound(steps[slot]);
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
