// Limited-memory BFGS (Liu and Nocedal 1989) for a convex loss of linear scores and an L2 penalty.
//
//   slope      the gradient of loss plus penalty
//   promise    what a step would gain if the slope stayed as it is
//   pair       a step, and the change of slope that it brought
//
// A step usually takes one pass over the rows. It is the slope, multiplied by the latest pairs and
// a preconditioner: at first the columns' means and variances, later blocks of the Hessian.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "linear/pass/row_loss.hpp"

namespace fastml::linear {

struct LbfgsGoal {
  // The largest slope, for rows that are not centred.
  double slope;
  // The largest promise of the next step: as it is, and as a share of the objective.
  double promise;
  double relative_promise;
};

// The Cholesky factors that solve_blocks() takes, and the scale of each one's columns.
struct HessianBlocks {
  std::vector<MatrixView<const float>> factors;
  MatrixView<const double> scales;
};

enum class LbfgsEnd { converged, slow, out_of_steps, stalled };

class Lbfgs {
 public:
  // `point` holds the start, and moves. `ridge` has the penalty of each of its columns, and
  // `curvature` is about a row's second derivative by a score.
  Lbfgs(RowLoss loss, MatrixView<double> point, std::span<const double> ridge, double curvature,
        LbfgsGoal goal);

  // Ends as `slow` once `patience` steps are done and it seems that twice as many remain.
  LbfgsEnd run(const HessianBlocks& blocks, Index max_steps, double patience);

  Index steps() const { return steps_; }
  bool in_float32() const { return loss_.in_float32(); }
  double objective() const { return objective_; }

 private:
  using Vector = Buffer<double>;
  struct Pair {
    Vector step, change;
    double product;
  };

  void measure_columns();
  void precondition(const HessianBlocks& blocks, Vector& vector) const;
  double choose_direction(const HessianBlocks& blocks);
  double evaluate(const double* point, Vector& slope, double* scores = nullptr);
  bool take_step(double promise);
  void remember(double length);
  double steepest_slope() const;
  double noise() const;
  void leave_float32();

  RowLoss loss_;
  MatrixView<double> point_;
  Index size_;
  std::span<const double> ridge_;
  LbfgsGoal goal_;
  // Of each column: its mean about the centre, and its weighted sum of squares about that mean.
  std::vector<double> means_, scatters_;
  double total_weight_ = 0;
  // The usual second derivative of a row's loss, as the last pair shows it.
  double curvature_ = 0;
  double objective_ = 0;
  Vector slope_, direction_, trial_, trial_slope_;
  std::deque<Pair> pairs_;
  Index steps_ = 0;
};

}  // namespace fastml::linear
