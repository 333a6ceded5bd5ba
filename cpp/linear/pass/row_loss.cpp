#include "linear/pass/row_loss.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"

namespace fastml::linear {
namespace {

// Narrower rows cost less than their losses.
constexpr Index kCopiedFrom = 16;
constexpr Index kValuesPerItem = 1 << 16;
// Float32 products need each column's root mean square within this factor of 1. They leave an
// error of about that share of it in a mean gradient.
constexpr double kFloat32Range = 1e10;
constexpr double kFloat32Error = 1e-7;

}  // namespace

template <class Visit>
auto RowLoss::with_rows(const Visit& visit) const {
  if (reads_original()) return std::visit([&](auto x) { return visit(x, centre_); }, x_);
  return visit(MatrixView<const float>{copy_.data(), rows_, std::ssize(centre_)},
               std::span(zeros_));
}

RowLoss::RowLoss(AnyRows x, std::span<const double> centre, std::span<const double> weights,
                 std::shared_ptr<const RowRule> rule)
    : x_(x),
      rows_(std::ssize(weights)),
      centre_(centre),
      rule_(std::move(rule)),
      column_sums_(2 * (centre.size() + 1)),
      in_float32_(std::holds_alternative<MatrixView<const float>>(x)) {
  const auto* dense = std::get_if<MatrixView<const double>>(&x);
  if (dense && dense->cols >= kCopiedFrom) copy_rows(*dense);
  if (!measure_columns(weights) && in_float32_) {
    leave_float32();
    measure_columns(weights);
  }
}

void RowLoss::copy_rows(MatrixView<const double> x) {
  copy_ = Buffer<float>(x.rows * x.cols);
  zeros_.resize(x.cols);
  in_float32_ = true;
  parallel_blocks(x.rows, ceil_div(kValuesPerItem, x.cols), threads_for(1.0 * copy_.size()),
                  [&](Range range, int) {
                    for (Index i = range.begin; i < range.end; ++i) {
                      for (Index j = 0; j < x.cols; ++j)
                        copy_[i * x.cols + j] = static_cast<float>(x(i, j) - centre_[j]);
                    }
                  });
}

// Returns whether they suit float32.
bool RowLoss::measure_columns(std::span<const double> weights) {
  const Index columns = std::ssize(centre_);
  const MatrixView<double> sums{column_sums_.data(), 2, columns + 1};
  with_rows([&](auto x, auto centre) { sum_columns(x, centre, weights, in_float32_, sums); });
  const double weight = sums(0, columns), range = kFloat32Range * kFloat32Range;
  const auto fits = [&](double squares) {
    return squares * range > weight && squares < range * weight;
  };
  const std::span<const double> squares(sums.row(1), columns);
  const double largest = std::ranges::max(squares);
  float32_error_ = kFloat32Error * std::sqrt(largest * weight);
  return fits(largest) && weight * kFloat32Range > rows_ && weight < kFloat32Range * rows_ &&
         std::ranges::all_of(squares, [&](double value) { return value == 0 || fits(value); });
}

double RowLoss::evaluate(MatrixView<const double> coefficients, const RowRule& rule,
                         MatrixView<double> gradient) const {
  return with_rows([&](auto x, auto centre) {
    return run_pass(x, {.coefficients = coefficients, .centre = centre, .float32 = in_float32_},
                    rule, gradient);
  });
}

Index RowLoss::stored() const {
  return std::visit(
      [](auto x) -> Index {
        if constexpr (requires { x.stored(); }) return x.stored();
        return x.rows * x.cols;
      },
      x_);
}

void RowLoss::leave_float32() {
  in_float32_ = false;
  copy_ = {};
}

}  // namespace fastml::linear
