// The largest or the mean value of each window of an image, channel by channel.
#pragma once

#include "network/layer.hpp"

namespace fastml::network {

template <class T>
class Pool final : public Layer<T> {
 public:
  Pool(Shape in, Shape out, Pooling windows, bool largest)
      : Layer<T>(in, out), windows_(windows), largest_(largest) {}

  void forward(const Batch<T>&, Range examples, Scratch<T>&) override {
    const auto pool = largest_ ? loops<T>().max_pool : loops<T>().average_pool;
    for (Index i = examples.begin; i < examples.end; ++i) {
      pool(windows_, this->input_of(i), this->output_of(i));
    }
  }

  void backward(const Batch<T>&, Range examples, Scratch<T>&) override {
    for (Index i = examples.begin; i < examples.end; ++i) {
      T* image_delta = this->input_delta_of(i);
      std::fill_n(image_delta, this->in.size(), T{0});
      if (largest_) {
        loops<T>().max_pool_backward(windows_, this->input_of(i), this->output_of(i),
                                     this->delta_of(i), image_delta);
      } else {
        loops<T>().average_pool_backward(windows_, this->delta_of(i), image_delta);
      }
    }
  }

 private:
  Pooling windows_;
  bool largest_;
};

}  // namespace fastml::network
