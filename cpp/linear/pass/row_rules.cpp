#include "linear/pass/row_rules.hpp"

#include "base/buffer.hpp"
#include "loss/batch.hpp"
#include "loss/softmax.hpp"

namespace fastml::linear {

double PointwiseRule::apply(Range rows, MatrixView<double> scores) const {
  return simd::routines<loss::BatchTable>().evaluate(
      loss_, {.count = rows.size(),
              .scores = scores.data,
              .targets = &targets_[rows.begin],
              .weights = &weights_[rows.begin],
              .gradients = scores.data,
              .hessians = hessians_.empty() ? scores.data : &hessians_[rows.begin]});
}

double SoftmaxRule::apply(Range rows, MatrixView<double> scores) const {
  Buffer<double> scratch(scores.cols * loss::kSoftmaxScratch);
  return simd::routines<loss::BatchTable>().softmax(
      {.count = rows.size(),
       .classes = scores.cols,
       .scores = scores.data,
       .score_stride = scores.stride,
       .targets = &labels_[rows.begin],
       .weights = &weights_[rows.begin],
       .probabilities = probabilities_.row(rows.begin),
       .scratch = scratch.data()});
}

double HessianRule::apply(Range rows, MatrixView<double> scores) const {
  const bool is_diagonal = part_ == HessianPart::diagonal;
  for (Index i = 0; i < scores.rows; ++i) {
    const Index row = rows.begin + i;
    if (scores.cols == 1) {
      scores(i, 0) = weights_[row] * (is_diagonal ? 1 : scores(i, 0));
    } else if (!probabilities_.data) {
      for (Index k = 0; k < scores.cols; ++k) {
        scores(i, k) = weights_[row] * (is_diagonal ? 1 : scores(i, k));
      }
    } else if (is_diagonal) {
      loss::softmax_hessian_diagonal(probabilities_.row(row), scores.cols, weights_[row],
                                     scores.row(i));
    } else {
      loss::softmax_hessian_times(probabilities_.row(row), scores.cols, weights_[row],
                                  scores.row(i));
    }
  }
  return 0;
}

}  // namespace fastml::linear
