// Classification and regression, stated as dual problems.
#pragma once

#include <span>
#include <vector>

#include "svm/solver.hpp"

namespace fastml::svm {

// What solving gives besides coefficients.
struct Report {
  double intercept = 0;
  Index steps = 0;
  Outcome outcome = Outcome::converged;
};

// One machine for each pair of classes (0, 1), (0, 2) ..., positive for the first of the two.
//
// Class c has rows[class_starts[c] .. class_starts[c + 1]). `costs` has the bound C of each row of
// the kernel. Column p of `coefficients` receives those of rows[p] against each other class.
std::vector<Report> train_classifier(const pairwise::KernelMatrix& kernel,
                                     std::span<const Index> rows,
                                     std::span<const Index> class_starts,
                                     std::span<const double> costs, const SolverOptions& options,
                                     MatrixView<double> coefficients);

// `coefficients` receives one value for each of `rows`.
Report train_regressor(const pairwise::KernelMatrix& kernel, std::span<const Index> rows,
                       std::span<const double> targets, std::span<const double> costs,
                       double epsilon, const SolverOptions& options,
                       std::span<double> coefficients);

// The variance of all values, which is exactly 0 if they are equal.
template <class T>
double variance(std::span<const T> values);

}  // namespace fastml::svm
