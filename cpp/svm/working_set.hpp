#pragma once

#include <vector>

#include "svm/dual_state.hpp"

namespace fastml::svm {

// Whether a problem is so small that its first working set holds it all.
bool is_one_working_set(const pairwise::KernelMatrix& kernel, Index variables);

// The variables that one round optimises, with their own small kernel matrix.
class WorkingSet {
 public:
  WorkingSet(const pairwise::KernelMatrix& kernel, const DualProblem& problem);

  // Takes the worst violators, and keeps some of the free variables that it had.
  void choose(const DualState& state);
  bool holds_all_active(const DualState& state) const { return size() == state.active(); }

  // Optimises the chosen variables and writes them to `state`. Returns the steps taken.
  Index optimise(DualState& state, double tolerance, Index max_steps);

  // The largest |coefficient x its own kernel value| of the last round: the size of the terms whose
  // rounding errors the residuals carry.
  double largest_term() const { return largest_term_; }

 private:
  Index size() const { return std::ssize(variables_); }
  std::vector<Index> next_variables(const DualState& state);
  void compute_kernel();

  const pairwise::KernelMatrix& kernel_;
  const DualProblem& problem_;
  Index capacity_;
  std::vector<Index> variables_;  // the newest last
  std::vector<char> is_chosen_;
  double largest_term_ = 0;

  std::unique_ptr<pairwise::KernelColumns> columns_;
  pairwise::KernelRows rows_;
  PerWorker<pairwise::TileScratch> scratch_;
  Buffer<double> storage_;
  MatrixView<double> values_;
  Buffer<double> vectors_;
};

}  // namespace fastml::svm
