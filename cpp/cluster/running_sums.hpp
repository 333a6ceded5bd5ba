// Each cluster's sum of rows, kept up to date from the rows that changed cluster.
#pragma once

#include <cmath>
#include <vector>

#include "cluster/assignment.hpp"

namespace fastml::cluster {

template <class Rows>
class RunningSums {
 public:
  RunningSums(const Rows& rows, Weights weights, Index clusters, std::span<const double> origin)
      : rows_(rows),
        weights_(weights),
        origin_(origin.begin(), origin.end()),
        counted_in_(rows.rows, kNowhere),
        totals_(clusters, rows.cols) {}

  void update(const auto& assignment) {
    apply_moves(assignment);
    bool worn = false;
    for (Index c = 0; c < std::ssize(totals_.tallies); ++c) {
      Tally& tally = totals_.tallies[c];
      if (tally.rows == 0) {
        tally = {};
        std::fill_n(totals_.sums.data() + c * rows_.cols, rows_.cols, 0);
      }
      worn |= tally.weight_removed > kMostTurnover * tally.weight ||
              tally.mass_removed > kMostTurnover * tally.mass;
    }
    if (!worn) return;
    totals_ = Totals(std::ssize(totals_.tallies), rows_.cols);
    std::ranges::fill(counted_in_, kNowhere);
    apply_moves(assignment);
  }

  void write(const ClusterSums& out) const {
    std::ranges::copy(totals_.sums, out.sums.data);
    for (Index c = 0; c < std::ssize(totals_.tallies); ++c) {
      out.weights[c] = totals_.tallies[c].weight;
      out.counts[c] = totals_.tallies[c].rows;
    }
  }

 private:
  using T = typename Rows::Value;

  static constexpr std::int32_t kNowhere = -1;
  static constexpr Index kBlock = 1024;
  // What was added and taken away again leaves its rounding error behind. Once that is this many
  // times what remains, as when an outlier has passed through, the sums start afresh.
  static constexpr double kMostTurnover = 256;

  struct Tally {
    Index rows = 0;
    double weight = 0;
    double mass = 0;  // the weighted sum of the rows' lengths
    double weight_removed = 0;
    double mass_removed = 0;
  };

  struct Totals {
    Totals(Index clusters, Index features) : sums(clusters * features, 0), tallies(clusters) {}

    void merge(const Totals& other) {
      simd::routines<simd::RowMathTable, double>().add_scaled(sums.data(), 1, other.sums.data(),
                                                              sums.size());
      for (std::size_t c = 0; c < tallies.size(); ++c) {
        tallies[c].rows += other.tallies[c].rows;
        tallies[c].weight += other.tallies[c].weight;
        tallies[c].mass += other.tallies[c].mass;
        tallies[c].weight_removed += other.tallies[c].weight_removed;
        tallies[c].mass_removed += other.tallies[c].mass_removed;
      }
    }

    Buffer<double> sums;
    std::vector<Tally> tallies;
  };

  // A negative weight takes the row out.
  void add(Totals& totals, Index cluster, Index i, double weight) const {
    double* sum = totals.sums.data() + cluster * rows_.cols;
    double squared_length = 0;
    if constexpr (kIsDense<Rows>) {
      squared_length = routines_.add_row(sum, weight, rows_.row(i), origin_.data(), rows_.cols);
    } else {
      const SparseRow<T> row = rows_.row(i);
      for (Index at = 0; at < row.size; ++at) {
        const double value = row.values[at];
        sum[row.columns[at]] += weight * value;
        squared_length += value * value;
      }
    }
    const double mass = weight * std::sqrt(squared_length);
    Tally& tally = totals.tallies[cluster];
    tally.rows += weight > 0 ? 1 : -1;
    tally.weight += weight;
    tally.mass += mass;
    if (weight < 0) {
      tally.weight_removed -= weight;
      tally.mass_removed -= mass;
    }
  }

  void apply_moves(const auto& assignment) {
    std::vector<std::vector<Index>> moved(ceil_div(rows_.rows, kBlock));
    const Index moves = parallel_sum(
        std::ssize(moved), 1, threads_for(4.0 * rows_.rows),
        [&](Range blocks, int) {
          Index count = 0;
          for (Index b = blocks.begin; b < blocks.end; ++b) {
            for (Index i = b * kBlock; i < std::min(rows_.rows, (b + 1) * kBlock); ++i) {
              if (assignment.label(i) != counted_in_[i] && weights_[i] > 0) moved[b].push_back(i);
            }
            count += std::ssize(moved[b]);
          }
          return count;
        },
        [](Index& left, Index right) { left += right; });

    const auto apply = [&](Range blocks, Totals& totals) {
      for (Index b = blocks.begin; b < blocks.end; ++b) {
        check_cancelled();
        for (const Index i : moved[b]) {
          if (counted_in_[i] != kNowhere) add(totals, counted_in_[i], i, -weights_[i]);
          counted_in_[i] = assignment.label(i);
          add(totals, counted_in_[i], i, weights_[i]);
        }
      }
    };
    // A part must do several times the work of clearing and merging its sums.
    const double work = moves * (row_length(rows_) + 30);
    const Index parts = std::min<double>(work / (4.0 * totals_.sums.size() + 2e4), kMaxSumParts);
    if (parts < 2) return apply({0, std::ssize(moved)}, totals_);
    totals_.merge(parallel_sum(
        std::ssize(moved), 1, threads_for(2 * work),
        [&](Range blocks, int) {
          Totals change(std::ssize(totals_.tallies), rows_.cols);
          apply(blocks, change);
          return change;
        },
        [](Totals& left, const Totals& right) { left.merge(right); }, parts));
  }

  const BoundRoutines<T>& routines_ = simd::routines<BoundTable, T>();
  Rows rows_;
  Weights weights_;
  std::vector<double> origin_;
  Buffer<std::int32_t> counted_in_;
  Totals totals_;
};

}  // namespace fastml::cluster
