// One pass over the rows: score each, let a rule turn its scores into multipliers, and add up
// multiplier * row. Gradients and Hessian products are both of this form, and read X only once.
#pragma once

#include <span>

#include "base/matrix.hpp"

namespace fastml::linear {

class RowRule {
 public:
  virtual ~RowRule() = default;
  // Overwrites the scores of these rows with their multipliers, and returns their loss.
  virtual double apply(Range rows, MatrixView<double> scores) const = 0;
};

struct RowPass {
  // A row per score. One column more than X has holds the intercepts.
  MatrixView<const double> coefficients;
  // Subtracted from each dense row. Sparse rows are taken as they are.
  std::span<const double> centre;
  // Whether to square each entry of a row first, as the Hessian's diagonal needs.
  bool square = false;
  // Whether products with dense float32 rows are taken in float32 too.
  bool float32 = false;
};

// Fills `sums`, shaped like the coefficients, and returns the total loss.
template <class Rows>
double run_pass(Rows x, const RowPass& pass, const RowRule& rule, MatrixView<double> sums);

// The weighted sum of each centred column, and in a second row that of its squares. A last column
// holds the total weight.
template <class Rows>
void sum_columns(Rows x, std::span<const double> centre, std::span<const double> weights,
                 bool float32, MatrixView<double> sums);

}  // namespace fastml::linear
