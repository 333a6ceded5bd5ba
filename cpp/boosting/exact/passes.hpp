// The passes over all rows between two trees of exact gradient boosting and of AdaBoost, whose
// rounds are led from Python. Each runs on all cores, and checks the indices that it follows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/index.hpp"
#include "loss/loss.hpp"

namespace fastml::boosting {

// Throws unless each target is the index of one of this many classes.
void require_classes(std::span<const double> targets, Index classes);

// Each leaf's weighted sum of Hessians, which follow from the residuals for a classifier's losses.
// `weights` is empty if all are 1.
std::vector<double> leaf_hessians(loss::Kind kind, std::span<const double> residuals,
                                  std::span<const double> weights,
                                  std::span<const std::int32_t> leaves, Index leaf_count);

// scores[row] += steps[leaves[row]]
void add_steps(std::span<const double> steps, std::span<const std::int32_t> leaves,
               std::span<double> scores);

// is_missed[row] = whether the class of the row's leaf is not its label.
void find_misses(std::span<const std::int32_t> leaf_classes, std::span<const std::int32_t> leaves,
                 std::span<const std::int32_t> labels, bool* is_missed);

// Writes each row's absolute error, as a share of the largest, and 0 for a row that is not in use.
// Returns the largest, which is infinite if any is NaN.
double scale_errors(std::span<const double> predicted, std::span<const double> targets,
                    std::span<const bool> in_use, double* errors);

// Loss is bool or double.
template <class Loss>
double mean_loss(std::span<const Loss> losses, std::span<const double> weights);

// Multiplies each weight by exp(rate * (loss - neutral_loss)), and returns their total.
template <class Loss>
double reweigh(std::span<const Loss> losses, double rate, double neutral_loss,
               std::span<const double> weights, double* new_weights);

// Divides the weights by `total`, and raises those in use to `least`.
void normalise(std::span<double> weights, double total, std::span<const bool> in_use, double least);

}  // namespace fastml::boosting
