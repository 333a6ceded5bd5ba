#include "linear/quadratic.hpp"

#include <algorithm>
#include <numeric>

#include "base/parallel.hpp"
#include "linear/entries.hpp"

namespace fastml::linear {
namespace {

constexpr Index kColumnsPerItem = 64;
// A variance below this share of the squared mean is the rounding error of that mean.
constexpr double kConstantColumn = 1e-24;

class StoredQuadratic : public Quadratic {
 public:
  StoredQuadratic(MatrixView<const double> hessian, std::span<const double> gradient)
      : hessian_(hessian), slopes_(gradient.begin(), gradient.end()) {
    for (Index j = 0; j < hessian.rows; ++j) curvatures.push_back(hessian(j, j));
  }

  double slope(Index j) const override { return slopes_[j]; }
  void move(Index j, double step) override { add_row(hessian_, j, step, slopes_.data()); }
  double slope_cost() const override { return 1; }
  double move_cost() const override { return hessian_.cols; }
  double n_stored() const override { return 1.0 * hessian_.rows * hessian_.cols; }

  std::vector<double> hessian_entries(Index j, std::span<const Index> others) const override {
    std::vector<double> entries(others.size());
    std::ranges::transform(others, entries.begin(), [&](Index k) { return hessian_(j, k); });
    return entries;
  }

 private:
  MatrixView<const double> hessian_;
  std::vector<double> slopes_;
};

template <class Columns>
class ColumnQuadratic : public Quadratic {
 public:
  ColumnQuadratic(Columns columns, std::span<const double> weights, std::span<const double> means,
                  std::span<const double> gradient)
      : columns_(columns),
        weights_(weights),
        means_(means),
        gradient_(gradient),
        total_weight_(std::accumulate(weights.begin(), weights.end(), 0.0)),
        unweighted_(std::ranges::all_of(weights, [](double weight) { return weight == 1; })),
        moved_(columns.cols) {
    curvatures.resize(columns.rows);
    parallel_blocks(columns.rows, kColumnsPerItem, threads_for(columns.rows * slope_cost()),
                    [&](Range range, int) {
                      for (Index j = range.begin; j < range.end; ++j) curvatures[j] = scatter(j);
                    });
  }

  double slope(Index j) const override {
    return gradient_[j] + row_dot(columns_, j, moved_.data()) - means_[j] * moved_total_;
  }

  void move(Index j, double step) override {
    moved_total_ += step * means_[j] * total_weight_;
    if (unweighted_) return add_row(columns_, j, step, moved_.data());
    for_entries(columns_, j, [&, step](Index i, double x) { moved_[i] += step * weights_[i] * x; });
  }

  double slope_cost() const override { return entries_per_row(columns_); }
  double n_stored() const override { return columns_.rows * entries_per_row(columns_); }

  std::vector<double> hessian_entries(Index j, std::span<const Index> others) const override {
    std::vector<double> weighted(columns_.cols), entries(others.size());
    for_entries(columns_, j, [&](Index i, double x) { weighted[i] = weights_[i] * x; });
    std::ranges::transform(others, entries.begin(), [&](Index k) {
      return row_dot(columns_, k, weighted.data()) - total_weight_ * means_[j] * means_[k];
    });
    return entries;
  }

 private:
  double scatter(Index j) const {
    const double mean = means_[j];
    double sum = 0, stored_weight = 0;
    for_entries(columns_, j, [&](Index i, double x) {
      sum += weights_[i] * (x - mean) * (x - mean);
      stored_weight += weights_[i];
    });
    sum += (total_weight_ - stored_weight) * mean * mean;
    return sum > kConstantColumn * total_weight_ * mean * mean ? sum : 0;
  }

  Columns columns_;
  std::span<const double> weights_, means_, gradient_;
  double total_weight_;
  bool unweighted_;
  // weights * (X @ steps so far), and its sum.
  std::vector<double> moved_;
  double moved_total_ = 0;
};

template <class Columns>
class SoftmaxQuadratic : public Quadratic {
 public:
  SoftmaxQuadratic(Columns columns, std::span<const double> weights,
                   MatrixView<const double> chances, std::span<const double> gradient)
      : columns_(columns),
        weights_(weights),
        chances_(chances),
        gradient_(gradient),
        moved_(chances.rows * chances.cols),
        mean_moved_(chances.cols) {
    curvatures.resize(gradient.size());
    const Index size = std::ssize(gradient);
    parallel_blocks(size, kColumnsPerItem, threads_for(size * slope_cost()), [&](Range range, int) {
      for (Index j = range.begin; j < range.end; ++j) {
        const double* p = chances_.row(j / columns_.rows);
        double sum = 0;
        for_entries(columns_, j % columns_.rows,
                    [&](Index i, double x) { sum += weights_[i] * p[i] * (1 - p[i]) * x * x; });
        curvatures[j] = sum;
      }
    });
  }

  double slope(Index j) const override {
    const double* p = chances_.row(j / columns_.rows);
    const double* moved = &moved_[j / columns_.rows * chances_.cols];
    double sum = gradient_[j];
    for_entries(columns_, j % columns_.rows, [&](Index i, double x) {
      sum += weights_[i] * p[i] * (moved[i] - mean_moved_[i]) * x;
    });
    return sum;
  }

  void move(Index j, double step) override {
    const double* p = chances_.row(j / columns_.rows);
    double* moved = &moved_[j / columns_.rows * chances_.cols];
    for_entries(columns_, j % columns_.rows, [&, step](Index i, double x) {
      moved[i] += step * x;
      mean_moved_[i] += step * x * p[i];
    });
  }

  double slope_cost() const override { return 4 * entries_per_row(columns_); }
  double n_stored() const override { return columns_.rows * entries_per_row(columns_); }

  std::vector<double> hessian_entries(Index j, std::span<const Index> others) const override {
    const Index own_class = j / columns_.rows;
    const double* own = chances_.row(own_class);
    std::vector<double> weighted(columns_.cols), entries(others.size());
    for_entries(columns_, j % columns_.rows,
                [&](Index i, double x) { weighted[i] = weights_[i] * own[i] * x; });
    std::ranges::transform(others, entries.begin(), [&](Index k) {
      const double* p = chances_.row(k / columns_.rows);
      const double is_own = k / columns_.rows == own_class;
      double sum = 0;
      for_entries(columns_, k % columns_.rows,
                  [&](Index i, double x) { sum += weighted[i] * (is_own - p[i]) * x; });
      return sum;
    });
    return entries;
  }

 private:
  Columns columns_;
  std::span<const double> weights_;
  MatrixView<const double> chances_;
  std::span<const double> gradient_;
  // How far each score has moved, and the mean of that under each row's chances.
  std::vector<double> moved_, mean_moved_;
};

}  // namespace

std::unique_ptr<Quadratic> stored_quadratic(MatrixView<const double> hessian,
                                            std::span<const double> gradient) {
  return std::make_unique<StoredQuadratic>(hessian, gradient);
}

template <class Columns>
std::unique_ptr<Quadratic> column_quadratic(Columns columns, std::span<const double> weights,
                                            std::span<const double> means,
                                            std::span<const double> gradient) {
  return std::make_unique<ColumnQuadratic<Columns>>(columns, weights, means, gradient);
}

template <class Columns>
std::unique_ptr<Quadratic> softmax_quadratic(Columns columns, std::span<const double> weights,
                                             MatrixView<const double> chances,
                                             std::span<const double> gradient) {
  return std::make_unique<SoftmaxQuadratic<Columns>>(columns, weights, chances, gradient);
}

using Values = std::span<const double>;
using Dense = MatrixView<const double>;
template std::unique_ptr<Quadratic> column_quadratic(Dense, Values, Values, Values);
template std::unique_ptr<Quadratic> column_quadratic(CsrView<double>, Values, Values, Values);
template std::unique_ptr<Quadratic> softmax_quadratic(Dense, Values, Dense, Values);
template std::unique_ptr<Quadratic> softmax_quadratic(CsrView<double>, Values, Dense, Values);

}  // namespace fastml::linear
