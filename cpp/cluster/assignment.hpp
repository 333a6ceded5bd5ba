// Follows each row's nearest centre while the centres move; bounds.hpp has the method. The answer
// is always the least of Centres::exact, the lowest centre on a tie, whatever the bounds skip.
#pragma once

#include <utility>

#include "cluster/centres.hpp"
#include "cluster/grouping.hpp"
#include "cluster/lloyd.hpp"

namespace fastml::cluster {

template <class Rows>
class Assignment {
 public:
  using T = typename Rows::Value;

  Assignment(const Rows& rows, MatrixView<const double> centres, BoundKind kind)
      : rows_(rows),
        group_size_(choose_group_size(rows, centres.rows, kind)),
        groups_(ceil_div(centres.rows, group_size_)),
        stride_(groups_ == 1 && group_size_ > 1 ? 1 : round_up(groups_, vector_lanes<T>())),
        centres_(rows,
                 group_size_ > 1 ? order_in_groups(centres, group_size_)
                                 : Centres<Rows>::in_order(centres.rows),
                 group_size_),
        lower_(rows.rows * stride_),
        upper_(rows.rows),
        slot_(rows.rows),
        slot_drift_(centres_.slots(), 0),
        group_drift_(stride_, 0) {}

  void update(MatrixView<const double> centres) {
    const bool first = std::exchange(is_new_, false);
    centres_.move_to(centres, first ? nullptr : slot_drift_.data());
    for (Index g = 0; g < groups_; ++g) {
      const T* drift = slot_drift_.data() + g * group_size_;
      group_drift_[g] = *std::max_element(drift, drift + group_size_);
    }
    const double row_cost = centres_.slots() * row_length(rows_);
    const int threads = threads_for(rows_.rows * (row_cost / 8 + 30));
    const double wanted = std::min(kOperationsPerItem / row_cost, rows_.rows / (4.0 * threads));
    const Index block = std::clamp<Index>(wanted / kScreenRows, 1, 20) * kScreenRows;
    PerWorker<Scratch> scratch(threads, centres_, block, groups_);
    parallel_blocks(rows_.rows, block, threads,
                    [&](Range range, int worker) { update_rows(range, first, scratch[worker]); });
  }

  Index centre_count() const { return centres_.count(); }
  std::int32_t label(Index row) const { return centres_.centre_in(slot_[row]); }
  double squared_distance(Index row) const { return centres_.exact(row, slot_[row]); }
  // Whether the row's centre is within `reach`. It is not if the row holds a NaN.
  bool is_within(Index row, double reach) const {
    return upper_[row] < reach || squared_distance(row) < reach * reach;
  }

 private:
  // About a millisecond, if no distance can be skipped.
  static constexpr double kOperationsPerItem = 4e7;
  // From here a distance costs enough to be worth a bound of its own.
  static constexpr Index kFeaturesForGroupsOfOne = 96;
  // Smaller groups save less than their bounds cost.
  static constexpr Index kSmallestGroup = 8;

  struct Scratch {
    Scratch(const Centres<Rows>& centres, Index block, Index group_count)
        : screened(centres), doubtful(block), minima(group_count + 1), groups(group_count + 1) {}

    typename Centres<Rows>::Screened screened;
    Buffer<Index> doubtful;
    Buffer<T> minima;
    Buffer<std::int32_t> groups;
  };

  static Index choose_group_size(const Rows& rows, Index count, BoundKind kind) {
    const Index lanes = vector_lanes<T>();
    // Bounds may take about half as much memory again as the rows.
    const Index affordable = static_cast<Index>(1.5 * row_length(rows) + 4) / lanes * lanes;
    if (kind == BoundKind::automatic) {
      if (!kIsDense<Rows> || affordable == 0) {
        kind = BoundKind::one;
      } else if (rows.cols >= kFeaturesForGroupsOfOne && count <= affordable) {
        kind = BoundKind::per_centre;
      }
    }
    if (kind == BoundKind::per_centre) return 1;
    if (kind == BoundKind::one) return round_up(count, lanes);
    return round_up(std::max(kSmallestGroup, ceil_div(count, std::max(affordable, lanes))), lanes);
  }

  void update_rows(Range range, bool first, Scratch& scratch) {
    const Bounds<T> bounds{groups_,       group_size_,   stride_,
                           lower_.data(), upper_.data(), slot_.data()};
    Index* doubtful = scratch.doubtful.data();
    Index count = range.size();
    if (first) {
      std::iota(doubtful, doubtful + count, range.begin);
    } else {
      count = routines_.loosen(bounds, slot_drift_.data(), group_drift_.data(), range.begin,
                               range.end, doubtful);
      if constexpr (kIsDense<Rows>) {
        count = routines_.refine(
            bounds, centres_.layout(), centres_.dense_rounding(), rows_.data, rows_.stride,
            doubtful, count,
            {scratch.screened.row(0), scratch.minima.data(), scratch.groups.data()});
      }
    }
    for (Index done = 0; done < count; done += kScreenRows) {
      const std::span<const Index> batch(doubtful + done, std::min(kScreenRows, count - done));
      centres_.screen(batch, scratch.screened);
      for (Index i = 0; i < std::ssize(batch); ++i) {
        const T* distances = scratch.screened.row(i);
        T limit;
        if (!routines_.settle(bounds, batch[i], distances, centres_.slots(),
                              scratch.screened.rounding[i], &limit)) {
          slot_[batch[i]] = decide_close_call(batch[i], distances, limit);
        }
      }
    }
  }

  Index decide_close_call(Index row, const T* distances, T limit) const {
    Index best = 0;
    std::pair<double, Index> least{std::numeric_limits<double>::infinity(), centres_.count()};
    for (Index slot = 0; slot < centres_.count(); ++slot) {
      if (distances[slot] > limit) continue;
      const std::pair<double, Index> entry{centres_.exact(row, slot), centres_.centre_in(slot)};
      if (entry < least) {
        least = entry;
        best = slot;
      }
    }
    return best;
  }

  const BoundRoutines<T>& routines_ = simd::routines<BoundTable, T>();
  Rows rows_;
  Index group_size_;
  Index groups_;
  Index stride_;
  Centres<Rows> centres_;
  Buffer<T> lower_;
  Buffer<T> upper_;
  Buffer<std::int32_t> slot_;
  Buffer<T> slot_drift_;
  Buffer<T> group_drift_;
  bool is_new_ = true;
};

}  // namespace fastml::cluster
