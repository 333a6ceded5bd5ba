#include "network/blueprint.hpp"

#include "base/errors.hpp"
#include "network/batch_norm.hpp"
#include "network/convolution.hpp"
#include "network/dense.hpp"
#include "network/elementwise.hpp"
#include "network/pooling.hpp"
#include "network/recurrent.hpp"

namespace fastml::network {
namespace {

// Keeps every product of two sizes within 64 bits.
constexpr double kMaxSize = 0x1p31;

void check(bool condition) { require(condition, "A layer's sizes and weights do not agree."); }

Index checked_product(Index a, Index b, Index c) {
  check(a > 0 && b > 0 && c > 0 && 1.0 * a * b * c < kMaxSize);
  return a * b * c;
}

template <class T>
class Builder {
 public:
  explicit Builder(const Blueprint<T>& plan) : plan_(plan), in_(plan.in), out_(plan.out) {}

  LayerPointer<T> build(Index place) const {
    const std::string& kind = plan_.kind;
    if (kind == "dense") {
      return with_weights(std::make_unique<Dense<T>>(in_, out_.channels), in_.channels,
                          out_.channels);
    }
    if (kind == "convolution") return convolution();
    if (kind == "max_pool" || kind == "average_pool") return pool(kind == "max_pool");
    if (kind == "recurrent" || kind == "lstm") return recurrent(kind == "lstm");
    if (kind == "batch_norm") return batch_norm();
    if (kind == "dropout") {
      check(0 <= number(0) && number(0) < 1);
      return std::make_unique<Dropout<T>>(in_, place, number(0));
    }
    if (kind == "noise") return std::make_unique<GaussianNoise<T>>(in_, place, number(0));
    if (kind == "rescale") {
      const Index count = in_.channels;
      return std::make_unique<Rescale<T>>(in_, array(0, count), array(1, count), array(2, count));
    }
    check(kind == "repeat" && out_.size() % in_.size() == 0);
    return std::make_unique<Repeat<T>>(in_, out_);
  }

 private:
  Index size(std::size_t i, Index least = 1) const {
    check(i < plan_.sizes.size() && least <= plan_.sizes[i] && plan_.sizes[i] < kMaxSize);
    return plan_.sizes[i];
  }
  double number(std::size_t i) const {
    check(i < plan_.numbers.size());
    return plan_.numbers[i];
  }
  T* array(std::size_t i, Index count) const {
    check(i < plan_.arrays.size() && std::ssize(plan_.arrays[i]) == count);
    return plan_.arrays[i].data();
  }

  LayerPointer<T> with_weights(LayerPointer<T> layer, Index rows, Index cols) const {
    check(rows < kMaxSize && cols < kMaxSize);
    layer->weights = {array(0, rows * cols), rows, cols};
    layer->bias = array(1, cols);
    return layer;
  }

  LayerPointer<T> convolution() const {
    const Kernel kernel{size(0), size(1), size(2), size(3, 0), size(4, 0)};
    check(kernel.top < kernel.height && kernel.left < kernel.width);
    check((out_.height - 1) * kernel.stride < in_.height);
    check((out_.width - 1) * kernel.stride < in_.width);
    const Index patch = checked_product(kernel.height, kernel.width, in_.channels);
    checked_product(in_.height + kernel.height, in_.width + kernel.width, in_.channels);
    return with_weights(std::make_unique<Convolution<T>>(in_, out_, kernel), patch, out_.channels);
  }

  LayerPointer<T> pool(bool largest) const {
    const Pooling windows{in_.width, in_.channels, size(0),   size(1),
                          size(2),   out_.height,  out_.width};
    check(out_.channels == in_.channels);
    check((out_.height - 1) * windows.stride + windows.window_height <= in_.height);
    check((out_.width - 1) * windows.stride + windows.window_width <= in_.width);
    return std::make_unique<Pool<T>>(in_, out_, windows, largest);
  }

  LayerPointer<T> recurrent(bool lstm) const {
    const Index units = out_.channels;
    const bool every_step = size(0, 0) != 0;
    check(in_.width == 1);
    return with_weights(std::make_unique<Recurrent<T>>(in_, units, lstm, every_step),
                        in_.channels + units, lstm ? kLstmGates * units : units);
  }

  LayerPointer<T> batch_norm() const {
    const Index channels = in_.channels;
    return with_weights(std::make_unique<BatchNorm<T>>(in_, array(2, channels), array(3, channels),
                                                       number(0), number(1)),
                        1, channels);
  }

  const Blueprint<T>& plan_;
  Shape in_;
  Shape out_;
};

}  // namespace

template <class T>
LayerPointer<T> build_layer(const Blueprint<T>& blueprint, Index place) {
  for (const Shape& shape : {blueprint.in, blueprint.out}) {
    checked_product(shape.height, shape.width, shape.channels);
  }
  LayerPointer<T> layer = Builder<T>(blueprint).build(place);
  check(layer->out.size() == blueprint.out.size());
  layer->activation = blueprint.activation;
  return layer;
}

template LayerPointer<float> build_layer(const Blueprint<float>&, Index);
template LayerPointer<double> build_layer(const Blueprint<double>&, Index);

}  // namespace fastml::network
