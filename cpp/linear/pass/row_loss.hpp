// A weighted sum of losses of linear scores, for solvers that do not care how the rows are stored.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "base/buffer.hpp"
#include "linear/pass/row_pass.hpp"

namespace fastml::linear {

using AnyRows = std::variant<MatrixView<const float>, MatrixView<const double>, CsrView<float>,
                             CsrView<double>>;

// Dense rows are multiplied in float32 at first, if their sizes allow. Passes are bound by memory
// or by products, so a float32 copy of float64 rows soon repays its making.
class RowLoss {
 public:
  RowLoss(AnyRows x, std::span<const double> centre, std::span<const double> weights,
          std::shared_ptr<const RowRule> rule);

  // run_pass() with this loss's rule, or with one that calls it.
  double evaluate(MatrixView<const double> coefficients, const RowRule& rule,
                  MatrixView<double> gradient) const;
  const RowRule& rule() const { return *rule_; }

  Index rows() const { return rows_; }
  Index stored() const;
  std::span<const double> centre() const { return centre_; }
  // As sum_columns() gives them.
  MatrixView<const double> column_sums() const {
    return {column_sums_.data(), 2, std::ssize(centre_) + 1};
  }

  bool in_float32() const { return in_float32_; }
  // Whether passes see X as it was given, and not a rounded copy.
  bool reads_original() const { return copy_.size() == 0; }
  // About the largest rounding error of a gradient in float32.
  double float32_error() const { return float32_error_; }
  void leave_float32();

 private:
  void copy_rows(MatrixView<const double> x);
  bool measure_columns(std::span<const double> weights);
  template <class Visit>
  auto with_rows(const Visit& visit) const;

  AnyRows x_;
  Index rows_;
  std::span<const double> centre_;
  std::shared_ptr<const RowRule> rule_;
  // The copy is centred, so its own centre is zeros.
  Buffer<float> copy_;
  std::vector<double> zeros_, column_sums_;
  bool in_float32_;
  double float32_error_ = 0;
};

}  // namespace fastml::linear
