// Batch normalisation of each channel (Ioffe and Szegedy 2015). `weights` holds the gains.
#pragma once

#include <cmath>

#include "network/layer.hpp"

namespace fastml::network {

template <class T>
class BatchNorm final : public Layer<T> {
  using Layer<T>::in, Layer<T>::weights;

 public:
  BatchNorm(Shape in, T* running_mean, T* running_variance, double momentum, double epsilon)
      : Layer<T>(in, in),
        running_mean_(running_mean),
        running_variance_(running_variance),
        momentum_(momentum),
        epsilon_(epsilon),
        mean_(in.channels),
        inverse_deviation_(in.channels),
        mean_delta_(in.channels),
        mean_product_(in.channels) {}

  bool couples_examples() const override { return true; }
  bool decays() const override { return false; }

  void reserve(const Batch<T>& batch, bool) override {
    for (Index c = 0; !batch.training && c < in.channels; ++c) {
      set_statistics(c, running_mean_[c], running_variance_[c]);
      mean_delta_[c] = mean_product_[c] = 0;
    }
  }

  void before_forward(const Batch<T>& batch) override {
    // Moments about the first value do not cancel far from the origin.
    const T* origin = this->input;
    const Sums sums = channel_sums(batch, [&](Index at, Index c) {
      const double offset = double{this->input[at]} - origin[c];
      return std::pair(offset, offset * offset);
    });
    const auto count = static_cast<double>(batch.start(batch.size, in));
    // A plain average at first, so that the starting values leave no trace.
    const double rate = std::max(momentum_, 1.0 / static_cast<double>(batch.step + 1));
    for (Index c = 0; c < in.channels; ++c) {
      const double offset = sums.first[c] / count, mean = origin[c] + offset;
      const double variance = std::max(sums.second[c] / count - offset * offset, 0.0);
      set_statistics(c, mean, variance);
      if (count < 2) continue;
      running_mean_[c] += rate * (mean - running_mean_[c]);
      running_variance_[c] += rate * (variance * count / (count - 1) - running_variance_[c]);
    }
  }

  void forward(const Batch<T>& batch, Range examples, Scratch<T>&) override {
    write_each(batch, examples, this->output.data(), [&](Index at, Index c) {
      return normalised(at, c) * weights.data[c] + this->bias[c];
    });
  }

  void before_backward(const Batch<T>& batch) override {
    delta_sums_ = channel_sums(batch, [&](Index at, Index c) {
      const double delta = this->delta[at];
      return std::pair(delta, delta * normalised(at, c));
    });
    const auto count = static_cast<double>(batch.start(batch.size, in));
    for (Index c = 0; c < in.channels; ++c) {
      mean_delta_[c] = static_cast<T>(delta_sums_.first[c] / count);
      mean_product_[c] = static_cast<T>(delta_sums_.second[c] / count);
    }
  }

  void backward(const Batch<T>& batch, Range examples, Scratch<T>&) override {
    if (!this->input_delta) return;
    write_each(batch, examples, this->input_delta, [&](Index at, Index c) {
      return (this->delta[at] - mean_delta_[c] - normalised(at, c) * mean_product_[c]) *
             weights.data[c] * inverse_deviation_[c];
    });
  }

  void gradient(const Batch<T>&, Range rows, Range cols, MatrixView<T> sums, Scratch<T>&) override {
    const std::vector<double>& all = rows.begin == 0 ? delta_sums_.second : delta_sums_.first;
    std::copy_n(all.data() + cols.begin, cols.size(), sums.data);
  }

 private:
  struct Sums {
    std::vector<double> first;
    std::vector<double> second;
  };

  void set_statistics(Index c, double mean, double variance) {
    mean_[c] = static_cast<T>(mean);
    inverse_deviation_[c] = static_cast<T>(1 / std::sqrt(variance + epsilon_));
  }

  T normalised(Index at, Index c) const {
    return (this->input[at] - mean_[c]) * inverse_deviation_[c];
  }

  // Calls body(offset) at the first channel of each real position.
  template <class Body>
  void each_position(const Batch<T>& batch, Range examples, const Body& body) const {
    for (Index i = examples.begin; i < examples.end; ++i) {
      const Index length = batch.length(i, in);
      for (Index p = 0; p < length; ++p) body(i * in.size() + p * in.channels);
    }
  }

  // Writes value(offset, channel) at real positions, and zero at padded ones.
  template <class Value>
  void write_each(const Batch<T>& batch, Range examples, T* to, const Value& value) const {
    if (in.ragged) std::fill(to + examples.begin * in.size(), to + examples.end * in.size(), T{0});
    each_position(batch, examples, [&, channels = in.channels](Index at) {
#pragma omp simd
      for (Index c = 0; c < channels; ++c) to[at + c] = value(at + c, c);
    });
  }

  template <class Terms>
  Sums channel_sums(const Batch<T>& batch, const Terms& terms) const {
    const Index channels = in.channels;
    return parallel_sum(
        batch.size, 2 * kExampleGroup, threads_for(static_cast<double>(batch.size * in.size())),
        [&](Range examples, int) {
          Sums sums{std::vector<double>(channels), std::vector<double>(channels)};
          each_position(batch, examples, [&](Index at) {
            for (Index c = 0; c < channels; ++c) {
              const auto [first, second] = terms(at + c, c);
              sums.first[c] += first;
              sums.second[c] += second;
            }
          });
          return sums;
        },
        [&](Sums& left, const Sums& right) {
          for (Index c = 0; c < channels; ++c) {
            left.first[c] += right.first[c];
            left.second[c] += right.second[c];
          }
        });
  }

  T* running_mean_;
  T* running_variance_;
  double momentum_;
  double epsilon_;
  std::vector<T> mean_, inverse_deviation_, mean_delta_, mean_product_;
  Sums delta_sums_;
};

}  // namespace fastml::network
