// The loss on a process's rows: its derivatives, its value, and the best constant for each leaf.
#pragma once

#include <span>
#include <vector>

#include "base/matrix.hpp"
#include "boosting/partition.hpp"
#include "boosting/peers.hpp"

namespace fastml::boosting {

struct Objective {
  loss::Loss loss;
  // A column for each row, training rows first, and a row for each score.
  MatrixView<double> scores;
  std::span<const double> targets;
  // Empty if all are 1.
  std::span<const double> weights;
  // A peer without rows has no weights either way.
  bool is_weighted;
  Prescale prescale;

  // Fills the first out.cols columns, and returns the largest magnitudes for each score.
  std::vector<Derivatives> differentiate(MatrixView<Derivatives> out) const;

  // Fills `out` with the negated gradients, unweighted. Returns the largest magnitude, or NaN.
  double residuals(MatrixView<double> out) const;

  // The weighted sum of the losses of these rows.
  double sum(Range rows) const;

  // A loss without curvature only shapes its trees by Newton steps. Its leaves then get the
  // quantile of their rows' residuals.
  bool renews_leaves() const;
  std::vector<double> renewed_leaves(const Partition& partition, std::span<const Index> leaves,
                                     const Peers& peers) const;
};

}  // namespace fastml::boosting
