#include "cluster/lloyd.hpp"

#include <optional>

#include "cluster/box_assignment.hpp"
#include "cluster/running_sums.hpp"

namespace fastml::cluster {
namespace {

// A tree of the rows costs a few rounds to build, so it is tried only where it is likely to pay.
bool may_boxes_pay(Index rows, Index columns, Index centres) {
  return columns <= 32 && centres >= std::max<Index>(8, columns * columns / 4) &&
         rows >= 50 * centres;
}

// What a row costs in a typical round with bounds, counted in the distances of a box's leaf.
double cost_with_bounds(Index centres) { return 4 + centres / 2.0; }

// Method is Assignment or BoxAssignment, with the rows already assigned.
template <class Rows, class Method>
class LloydOn final : public Lloyd {
 public:
  LloydOn(const Rows& rows, Weights weights, Method assignment)
      : rows_(rows), weights_(weights), assignment_(std::move(assignment)) {}

  void assign(MatrixView<const double> centres) override { assignment_.update(centres); }

  void sum_clusters(std::span<const double> origin, const ClusterSums& out) override {
    if constexpr (!kIsDense<Rows>) {
      if (out.sums.rows * rows_.cols > rows_.stored()) return sum_afresh(out);
    }
    if (!sums_) sums_.emplace(rows_, weights_, assignment_.centre_count(), origin);
    sums_->update(assignment_);
    sums_->write(out);
  }

  void labels(std::span<std::int32_t> out) const override {
    for_each_row(1, [&](Index i) { out[i] = assignment_.label(i); });
  }

  void squared_distances(std::span<double> out) const override {
    for_each_row(row_length(rows_), [&](Index i) { out[i] = assignment_.squared_distance(i); });
  }

 private:
  // Where the sums outnumber the stored values, this costs less than keeping a copy of them.
  void sum_afresh(const ClusterSums& out) const
    requires(!kIsDense<Rows>)
  {
    std::vector<std::vector<Index>> members(out.sums.rows);
    for (Index i = 0; i < rows_.rows; ++i) {
      if (weights_[i] > 0) members[assignment_.label(i)].push_back(i);
    }
    parallel_for(out.sums.rows, threads_for(1.0 * out.sums.rows * rows_.cols), [&](Index c, int) {
      double* sum = out.sums.row(c);
      std::fill_n(sum, rows_.cols, 0.0);
      double weight = 0;
      for (const Index i : members[c]) {
        const auto row = rows_.row(i);
        for (Index at = 0; at < row.size; ++at)
          sum[row.columns[at]] += weights_[i] * row.values[at];
        weight += weights_[i];
      }
      out.weights[c] = weight;
      out.counts[c] = std::ssize(members[c]);
    });
  }

  template <class Body>
  void for_each_row(double cost, const Body& body) const {
    parallel_blocks(rows_.rows, 1024, threads_for(cost * rows_.rows), [&](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i) body(i);
    });
  }

  Rows rows_;
  Weights weights_;
  Method assignment_;
  std::optional<RunningSums<Rows>> sums_;
};

template <class Rows>
std::unique_ptr<Lloyd> start_on(const Rows& rows, Weights weights, MatrixView<const double> centres,
                                BoundKind kind) {
  if constexpr (kIsDense<Rows>) {
    const bool may_pay = may_boxes_pay(rows.rows, rows.cols, centres.rows);
    if (kind == BoundKind::boxes || (kind == BoundKind::automatic && may_pay)) {
      BoxAssignment boxes(rows);
      const double cost = boxes.update(centres) / rows.rows;
      if (kind == BoundKind::boxes || cost < cost_with_bounds(centres.rows)) {
        return std::make_unique<LloydOn<Rows, decltype(boxes)>>(rows, weights, std::move(boxes));
      }
    }
  }
  Assignment<Rows> bounds(rows, centres, kind);
  bounds.update(centres);
  return std::make_unique<LloydOn<Rows, decltype(bounds)>>(rows, weights, std::move(bounds));
}

// Returns false if the cluster has no centre.
bool write_centre(const double* sum, double weight, const CentreRule& rule, double* centre) {
  if (!(weight > 0)) return false;
  const Index d = std::ssize(rule.origin);
  for (Index k = 0; k < d; ++k) centre[k] = rule.origin[k] + sum[k] / weight;
  if (rule.unit_length) {
    const double length =
        std::sqrt(simd::routines<simd::RowMathTable, double>().dot(centre, centre, d));
    if (length == 0) return false;
    for (Index k = 0; k < d; ++k) centre[k] /= length;
  }
  if (rule.round_to_float32) {
    for (Index k = 0; k < d; ++k) centre[k] = static_cast<float>(centre[k]);
  }
  return true;
}

}  // namespace

std::unique_ptr<Lloyd> start_lloyd(const AnyRows& rows, Weights weights,
                                   MatrixView<const double> centres, BoundKind kind) {
  return std::visit([&](const auto& view) { return start_on(view, weights, centres, kind); }, rows);
}

double move_centres(MatrixView<const double> centres, MatrixView<const double> sums,
                    std::span<const double> weights, const CentreRule& rule,
                    MatrixView<double> moved) {
  const auto& math = simd::routines<simd::RowMathTable, double>();
  const Index d = centres.cols;
  return parallel_sum(
      centres.rows, ceil_div(1 << 13, d), threads_for(4.0 * centres.rows * d),
      [&](Range range, int) {
        double steps = 0;
        for (Index c = range.begin; c < range.end; ++c) {
          if (!write_centre(sums.row(c), weights[c], rule, moved.row(c))) {
            std::copy_n(centres.row(c), d, moved.row(c));
          }
          steps += math.squared_distance(centres.row(c), moved.row(c), d);
        }
        return steps;
      },
      [](double& left, double right) { left += right; });
}

bool nearest_centres(const AnyRows& rows, MatrixView<const double> centres, double reach,
                     std::span<std::int32_t> labels) {
  const auto assign = [&](const auto& view) {
    Assignment assignment(view, centres, BoundKind::one);
    assignment.update(centres);
    std::atomic<bool> are_within = true;
    parallel_blocks(view.rows, 4096, threads_for(2.0 * view.rows), [&](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i) {
        labels[i] = assignment.label(i);
        if (!assignment.is_within(i, reach)) are_within = false;
      }
    });
    return are_within.load();
  };
  return std::visit(assign, rows);
}

template <class Rows>
void distances_to_centres(const Rows& rows, MatrixView<const double> positions,
                          MatrixView<typename Rows::Value> out) {
  Centres<Rows> centres(rows, positions.rows);
  centres.move_to(positions);
  const int threads = threads_for(rows.rows * positions.rows * (row_length(rows) / 16 + 4));
  PerWorker<typename Centres<Rows>::Screened> scratch(threads, centres);
  parallel_blocks(rows.rows, kScreenRows, threads, [&](Range range, int worker) {
    Index which[kScreenRows];
    std::iota(which, which + range.size(), range.begin);
    auto& screened = scratch[worker];
    centres.screen(std::span(which, range.size()), screened);
    for (Index i = 0; i < range.size(); ++i) {
      for (Index c = 0; c < positions.rows; ++c) {
        out(which[i], c) =
            std::sqrt(centres.trusted(which[i], c, screened.row(i)[c], screened.rounding[i]));
      }
    }
  });
}

template void distances_to_centres(const MatrixView<const float>&, MatrixView<const double>,
                                   MatrixView<float>);
template void distances_to_centres(const MatrixView<const double>&, MatrixView<const double>,
                                   MatrixView<double>);
template void distances_to_centres(const CsrView<float>&, MatrixView<const double>,
                                   MatrixView<float>);
template void distances_to_centres(const CsrView<double>&, MatrixView<const double>,
                                   MatrixView<double>);

}  // namespace fastml::cluster
