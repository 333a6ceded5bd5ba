#include "linear/lbfgs.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/parallel.hpp"
#include "linear/block_solve.hpp"
#include "linear/line_search.hpp"
#include "simd/row_math.hpp"

namespace fastml::linear {
namespace {

constexpr Index kEntriesPerItem = 4096;
constexpr Index kScoresPerItem = 1024;
// A pair costs about as much as this many rows, and all of them a small share of a pass.
constexpr Index kRowsPerPair = 100;
constexpr Index kFewestPairs = 6;
constexpr Index kMostPairs = 30;
// The rounding of a sum over the rows, as a share of it.
constexpr double kFloat32Noise = 1e-6;
constexpr double kFloat64Noise = 1e-14;
// Float32 serves until the slope is this near its rounding error.
constexpr double kFloat32Margin = 3;
// The pace of convergence is judged over this many steps.
constexpr Index kPaceSteps = 4;

const auto& math() { return simd::routines<simd::RowMathTable, double>(); }

// The sum of part(range) over [0, count), in a fixed order.
template <class Part>
double total(Index count, const Part& part) {
  return parallel_sum(
      count, kEntriesPerItem, threads_for(8.0 * count),
      [&](Range range, int) { return part(range); },
      [](double& left, double right) { left += right; });
}

double dot(const double* left, const double* right, Index size) {
  return total(size,
               [&](Range at) { return math().dot(left + at.begin, right + at.begin, at.size()); });
}

// vector += factor * added. Returns the product of the result with `other`.
double add_and_dot(double* vector, double factor, const double* added, const double* other,
                   Index size) {
  return total(size, [&](Range at) {
    math().add_scaled(vector + at.begin, factor, added + at.begin, at.size());
    return math().dot(vector + at.begin, other + at.begin, at.size());
  });
}

// The sum of part(score, range of columns) over a matrix.
template <class Part>
double total_by_score(MatrixView<double> shape, const Part& part) {
  return total(shape.rows * shape.cols, [&](Range range) {
    double sum = 0;
    for (Index k = range.begin / shape.cols; k * shape.cols < range.end; ++k) {
      const Index offset = k * shape.cols;
      sum += part(offset, Range{std::max<Index>(range.begin - offset, 0),
                                std::min(range.end - offset, shape.cols)});
    }
    return sum;
  });
}

// Adding one vector to every class changes no probability, so steps leave that out.
void remove_class_mean(MatrixView<double> rows) {
  if (rows.rows == 1) return;
  parallel_blocks(rows.cols, 64, threads_for(4.0 * rows.rows * rows.cols), [&](Range range, int) {
    for (Index j = range.begin; j < range.end; ++j) {
      double sum = 0;
      for (Index k = 0; k < rows.rows; ++k) sum += rows(k, j);
      for (Index k = 0; k < rows.rows; ++k) rows(k, j) -= sum / rows.rows;
    }
  });
}

// Keeps the scores on their way to another rule.
class RecordingRule : public RowRule {
 public:
  RecordingRule(const RowRule& rule, double* record) : rule_(rule), record_(record) {}

  double apply(Range rows, MatrixView<double> scores) const override {
    for (Index i = 0; i < scores.rows; ++i) {
      for (Index k = 0; k < scores.cols; ++k)
        record_[(rows.begin + i) * scores.cols + k] = scores(i, k);
    }
    return rule_.apply(rows, scores);
  }

 private:
  const RowRule& rule_;
  double* record_;
};

// The loss at `length` times these scores, and its derivative by the length.
LinePoint scale_scores(const RowRule& rule, MatrixView<const double> scores, double length) {
  const Index block = ceil_div(kScoresPerItem, scores.cols);
  return parallel_sum(
      scores.rows, block, threads_for(20.0 * scores.rows * scores.cols),
      [&](Range part, int) {
        LinePoint sum{length, 0, 0};
        Buffer<double> scaled(block * scores.cols);
        for (Index first = part.begin; first < part.end; first += block) {
          const Index count = std::min(block, part.end - first), size = count * scores.cols;
          for (Index at = 0; at < size; ++at) scaled[at] = length * scores.row(first)[at];
          sum.value += rule.apply({first, first + count}, {scaled.data(), count, scores.cols});
          sum.slope += math().dot(scaled.data(), scores.row(first), size);
        }
        return sum;
      },
      [](LinePoint& left, const LinePoint& right) {
        left.value += right.value;
        left.slope += right.slope;
      });
}

}  // namespace

Lbfgs::Lbfgs(RowLoss loss, MatrixView<double> point, std::span<const double> ridge,
             double curvature, LbfgsGoal goal)
    : loss_(std::move(loss)),
      point_(point),
      size_(point.rows * point.cols),
      ridge_(ridge),
      goal_(goal),
      curvature_(curvature),
      slope_(size_),
      direction_(size_),
      trial_(size_),
      trial_slope_(size_) {
  measure_columns();
  objective_ = evaluate(point_.data, slope_);
}

void Lbfgs::measure_columns() {
  const Index columns = std::ssize(loss_.centre());
  const MatrixView<const double> sums = loss_.column_sums();
  total_weight_ = sums(0, columns);
  means_.resize(columns);
  scatters_.assign(point_.cols, total_weight_);
  for (Index j = 0; j < columns; ++j) {
    means_[j] = point_.cols > columns ? sums(0, j) / total_weight_ : 0;
    scatters_[j] = std::max(sums(1, j) - means_[j] * sums(0, j), noise() * sums(1, j));
  }
  // The rows curve no more directions than their number. Scaling up the smaller columns of wide
  // data would send steps into the others, where only the penalty brings them back.
  if (const Index rank = loss_.rows() / 2; rank < columns) {
    std::vector<double> sorted(scatters_.begin(), scatters_.begin() + columns);
    std::ranges::nth_element(sorted, sorted.end() - 1 - rank);
    for (Index j = 0; j < columns; ++j) scatters_[j] += sorted[columns - 1 - rank];
  }
}

void Lbfgs::precondition(const HessianBlocks& blocks, Vector& vector) const {
  const MatrixView<double> rows{vector.data(), point_.rows, point_.cols};
  if (!blocks.factors.empty()) {
    const auto scale = [&] {
      total_by_score(rows, [&](Index offset, Range range) {
        for (Index j = range.begin; j < range.end; ++j) {
          vector[offset + j] *= blocks.scales.data[offset + j];
        }
        return 0.0;
      });
    };
    remove_class_mean(rows);
    scale();
    solve_blocks(blocks.factors, rows);
    scale();
    return remove_class_mean(rows);
  }
  // The inverse of the Hessian of uncorrelated columns, by elimination of the intercept.
  const Index columns = std::ssize(means_);
  const bool has_intercept = rows.cols > columns;
  const double pivot = curvature_ * total_weight_ + ridge_.back();
  const double share = has_intercept ? curvature_ * total_weight_ / pivot : 0;
  parallel_for(rows.rows, threads_for(8.0 * size_), [&](Index k, int) {
    double* row = rows.row(k);
    const double pull = share * row[rows.cols - 1], curvature = curvature_;
    const double shift = total(columns, [&](Range at) {
      for (Index j = at.begin; j < at.end; ++j) {
        // A column without curvature has no slope either.
        row[j] = (row[j] - pull * means_[j]) / (curvature * scatters_[j] + ridge_[j] + 1e-300);
      }
      return math().dot(row + at.begin, &means_[at.begin], at.size());
    });
    if (has_intercept) row[columns] = row[columns] / pivot - share * shift;
  });
}

// Steps go against `direction_`. Returns the promise.
double Lbfgs::choose_direction(const HessianBlocks& blocks) {
  double* const direction = direction_.data();
  const auto copy = [&](const Vector& from, Vector& to, double factor) {
    total(size_, [&](Range at) {
      for (Index j = at.begin; j < at.end; ++j) to[j] = factor * from[j];
      return 0.0;
    });
  };
  copy(slope_, direction_, 1);
  if (pairs_.empty()) {
    precondition(blocks, direction_);
    return dot(direction, slope_.data(), size_);
  }
  const Index count = std::ssize(pairs_);
  std::array<double, kMostPairs> shares;
  double product = dot(direction, pairs_.back().step.data(), size_);
  for (Index at = count - 1; at >= 0; --at) {
    shares[at] = product / pairs_[at].product;
    product = add_and_dot(direction, -shares[at], pairs_[at].change.data(),
                          pairs_[std::max<Index>(at - 1, 0)].step.data(), size_);
  }
  // The preconditioner is scaled to fit the last pair.
  copy(pairs_.back().change, trial_, 1);
  precondition(blocks, trial_);
  precondition(blocks, direction_);
  copy(direction_, direction_,
       pairs_.back().product / dot(trial_.data(), pairs_.back().change.data(), size_));
  product = dot(direction, pairs_[0].change.data(), size_);
  for (Index at = 0; at < count; ++at) {
    product =
        add_and_dot(direction, shares[at] - product / pairs_[at].product, pairs_[at].step.data(),
                    (at + 1 < count ? pairs_[at + 1].change : slope_).data(), size_);
  }
  return product;
}

// Fills `slope` and, if given, `scores`. Returns the objective.
double Lbfgs::evaluate(const double* point, Vector& slope, double* scores) {
  const RecordingRule recording(loss_.rule(), scores);
  const double loss =
      loss_.evaluate({point, point_.rows, point_.cols}, scores ? recording : loss_.rule(),
                     {slope.data(), point_.rows, point_.cols});
  return loss + total_by_score(point_, [&](Index offset, Range range) {
           double sum = 0;
           for (Index j = range.begin; j < range.end; ++j) {
             const double pull = ridge_[j] * point[offset + j];
             slope[offset + j] += pull;
             sum += pull * point[offset + j];
           }
           return sum / 2;
         });
}

bool Lbfgs::take_step(double promise) {
  const auto evaluate_at = [&](double length, double* scores = nullptr) {
    total(size_, [&](Range at) {
      for (Index j = at.begin; j < at.end; ++j) trial_[j] = point_.data[j] - length * direction_[j];
      return 0.0;
    });
    const double value = evaluate(trial_.data(), trial_slope_, scores);
    return LinePoint{length, value, -dot(trial_slope_.data(), direction_.data(), size_)};
  };
  // The first step can be wrong by orders of magnitude. But from zero, all scores along it are
  // multiples of the first, so the search needs no passes.
  const bool from_zero = steps_ == 0 && dot(point_.data, point_.data, size_) == 0;
  const Index rows = loss_.rows();
  Buffer<double> scores = from_zero ? Buffer<double>(rows * point_.rows) : Buffer<double>();
  const double noise = this->noise() * objective_;
  const LinePoint origin{0, objective_, -promise};
  LinePoint end = evaluate_at(1, scores.data());
  double curvature = 0;
  if (!is_fair_step(origin, end, noise)) {
    const double penalty = !from_zero ? 0 : total_by_score(point_, [&](Index offset, Range range) {
      double sum = 0;
      for (Index j = range.begin; j < range.end; ++j)
        sum += ridge_[j] * trial_[offset + j] * trial_[offset + j];
      return sum;
    });
    const auto along = [&](double length) {
      if (!from_zero) return evaluate_at(length);
      const LinePoint at = scale_scores(loss_.rule(), {scores.data(), rows, point_.rows}, length);
      return LinePoint{length, at.value + penalty * length * length / 2,
                       at.slope + penalty * length};
    };
    const LineResult result = search_line(along, origin, end, noise, from_zero);
    if (!result.found) return false;
    end = from_zero ? evaluate_at(result.point.length) : result.point;
    if (from_zero) curvature = (result.curvature - penalty) / (promise - penalty) * curvature_;
  }
  if (curvature > 0) {
    // The mean curvature over so long a step says little of that at its end.
    curvature_ = curvature;
  } else {
    remember(end.length);
  }
  total(size_, [&](Range at) {
    std::copy_n(&trial_[at.begin], at.size(), point_.data + at.begin);
    return 0.0;
  });
  std::swap(slope_, trial_slope_);
  objective_ = end.value;
  return true;
}

void Lbfgs::remember(double length) {
  const Index memory =
      std::clamp(loss_.stored() / point_.cols / kRowsPerPair, kFewestPairs, kMostPairs);
  const bool is_full = std::ssize(pairs_) == memory;
  Pair pair = is_full ? std::move(pairs_.front()) : Pair{Vector(size_), Vector(size_), 0};
  if (is_full) pairs_.pop_front();
  pair.product = total(size_, [&](Range at) {
    for (Index j = at.begin; j < at.end; ++j) {
      pair.step[j] = -length * direction_[j];
      pair.change[j] = trial_slope_[j] - slope_[j];
    }
    return math().dot(&pair.step[at.begin], &pair.change[at.begin], at.size());
  });
  if (!(pair.product > 0)) return;
  const auto square = [&](const double* weights) {
    return total_by_score(point_, [&](Index offset, Range range) {
      double sum = 0;
      for (Index j = range.begin; j < range.end; ++j)
        sum += weights[j] * pair.step[offset + j] * pair.step[offset + j];
      return sum;
    });
  };
  const double curvature = (pair.product - square(ridge_.data())) / square(scatters_.data());
  if (curvature > 0) curvature_ = curvature;
  pairs_.push_back(std::move(pair));
}

double Lbfgs::steepest_slope() const {
  const Index columns = std::ssize(loss_.centre());
  return parallel_sum(
      point_.cols, kEntriesPerItem, threads_for(8.0 * size_),
      [&](Range range, int) {
        double steepest = 0;
        for (Index k = 0; k < point_.rows; ++k) {
          const double* row = &slope_[k * point_.cols];
          const double pull = point_.cols > columns ? row[columns] : 0;
          for (Index j = range.begin; j < range.end; ++j) {
            steepest = std::max(steepest,
                                std::abs(j < columns ? row[j] + pull * loss_.centre()[j] : pull));
          }
        }
        return steepest;
      },
      [](double& left, double right) { left = std::max(left, right); });
}

double Lbfgs::noise() const { return loss_.in_float32() ? kFloat32Noise : kFloat64Noise; }

void Lbfgs::leave_float32() {
  loss_.leave_float32();
  objective_ = evaluate(point_.data, slope_);
}

LbfgsEnd Lbfgs::run(const HessianBlocks& blocks, Index max_steps, double patience) {
  // For each step: the logarithm of the factor by which the goal is missed.
  std::vector<double> distances;
  while (true) {
    const double promise = choose_direction(blocks);
    if (!(promise > 0 && std::isfinite(promise + objective_))) return LbfgsEnd::stalled;
    const double wanted = std::min(goal_.promise, goal_.relative_promise * objective_);
    const double steepest = steepest_slope();
    const double miss = std::max(steepest / goal_.slope, std::sqrt(promise / wanted));
    const bool is_done = miss <= 1 && !pairs_.empty();
    const bool is_blurred = steepest < kFloat32Margin * loss_.float32_error();
    if (loss_.in_float32() && (is_blurred || (is_done && !loss_.reads_original()))) {
      leave_float32();
      continue;
    }
    if (is_done) return LbfgsEnd::converged;
    if (steps_ >= max_steps) return LbfgsEnd::out_of_steps;
    distances.push_back(std::min(std::log(miss), distances.empty() ? 1e3 : distances.back()));
    if (const Index done = std::ssize(distances) - 1; done >= patience) {
      const Index window = std::min(done, std::max(kPaceSteps, done / 2));
      const double pace = (distances[done - window] - distances[done]) / window;
      if (!(distances[done] < 2 * patience * pace) && (distances[done] > 0 || done > 2 * patience))
        return LbfgsEnd::slow;
    }
    if (take_step(promise)) {
      ++steps_;
    } else if (loss_.in_float32()) {
      leave_float32();
    } else {
      return LbfgsEnd::stalled;
    }
  }
}

}  // namespace fastml::linear
