// A fully connected layer, applied to a vector or to each step of a sequence.
#pragma once

#include "network/affine.hpp"

namespace fastml::network {

template <class T>
class Dense final : public AffineLayer<T> {
  using Base = AffineLayer<T>;
  using Base::in, Base::out, Base::weights;

 public:
  Dense(Shape in, Index units) : Base(in, {in.height, in.width, units, in.ragged}) {}

  bool takes_sparse_rows() const override { return in.positions() == 1; }

  void forward(const Batch<T>& batch, Range examples, Scratch<T>& scratch) override {
    const MatrixView<T> sums{this->output_of(examples.begin), rows(examples), out.channels};
    this->fill_with_bias(sums);
    if (this->input) {
      return multiply(factor(uses(batch, examples).features), factor(weights), sums, Write::add,
                      scratch.panels);
    }
    for (Index i = 0; i < sums.rows; ++i) {
      const SparseRow<T> row = batch.sparse_rows[examples.begin + i];
      loops<T>().add_sparse_product(sums.row(i), row.values, row.columns, row.size, weights.data,
                                    weights.stride, sums.cols);
    }
  }

  void backward(const Batch<T>& batch, Range examples, Scratch<T>& scratch) override {
    if (!this->input_delta) return;
    multiply(factor(uses(batch, examples).deltas), factor(weights).transposed(),
             {this->input_delta_of(examples.begin), rows(examples), in.channels}, Write::replace,
             scratch.panels);
  }

  double squared_gradient_norm(const Batch<T>& batch, Index example, Scratch<T>& scratch) override {
    if (this->input) return Base::squared_gradient_norm(batch, example, scratch);
    const SparseRow<T> row = batch.sparse_rows[example];
    return squared_outer_norm<T>({row.values, row.values + row.size},
                                 {this->delta_of(example), this->delta_of(example) + out.channels});
  }

  void gradient(const Batch<T>& batch, Range rows, Range cols, MatrixView<T> sums,
                Scratch<T>& scratch) override {
    if (this->input || rows.begin == weights.rows) {
      return Base::gradient(batch, rows, cols, sums, scratch);
    }
    const auto add_scaled = loops<T>().add_scaled;
    std::fill_n(sums.data, sums.rows * sums.cols, T{0});
    for (Index example = 0; example < batch.size; ++example) {
      const SparseRow<T> row = batch.sparse_rows[example];
      Index at = std::lower_bound(row.columns, row.columns + row.size, rows.begin) - row.columns;
      for (; at < row.size && row.columns[at] < rows.end; ++at) {
        add_scaled(sums.row(row.columns[at] - rows.begin), row.values[at],
                   this->delta_of(example) + cols.begin, sums.cols);
      }
    }
  }

 private:
  Index rows(Range examples) const { return examples.size() * in.positions(); }

  // Padded steps count too: their deltas are zero.
  typename Base::Uses uses(const Batch<T>&, Range examples) override {
    const T* features = this->input ? this->input_of(examples.begin) : nullptr;
    const T* deltas = this->delta.data() ? this->delta_of(examples.begin) : nullptr;
    return {{features, rows(examples), in.channels}, {deltas, rows(examples), out.channels}};
  }
};

}  // namespace fastml::network
