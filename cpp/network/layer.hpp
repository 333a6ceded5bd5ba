// One layer of a network, and the minibatch that passes through it.
//
// Each example's values are contiguous, channels last. A "delta" is the gradient of the loss with
// respect to such values. The passes take a range of the batch's examples and touch no other, so
// a thread can carry its range through the whole network and back without meeting another.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "network/product.hpp"

namespace fastml::network {

// An image is (height, width, channels), a sequence (steps, 1, channels), a vector (1, 1, size).
struct Shape {
  Index height = 1;
  Index width = 1;
  Index channels = 1;
  // Whether only the first Batch::length steps of each example are real.
  bool ragged = false;

  Index positions() const { return height * width; }
  Index size() const { return positions() * channels; }
};

template <class T>
struct Batch {
  // Tells this batch from all before it.
  Index serial = 0;
  Index size = 0;
  bool training = false;
  // Training steps taken before this one, and the seed of this one's noise.
  Index step = 0;
  std::uint64_t seed = 0;
  // Running totals of the sequences' lengths, from 0. Empty if all have the full length.
  std::vector<Index> step_starts;
  // The examples, if they reach the first layer as sparse rows.
  std::vector<SparseRow<T>> sparse_rows;

  // The real positions of the examples before this one.
  Index start(Index example, const Shape& shape) const {
    return shape.ragged && !step_starts.empty() ? step_starts[example]
                                                : example * shape.positions();
  }
  Index length(Index example, const Shape& shape) const {
    return start(example + 1, shape) - start(example, shape);
  }
};

// One thread's working memory, which holds only `deltas` between calls.
template <class T>
class Scratch {
 public:
  Panels<T> panels;
  // All tiles of a layer's gradient multiply by the same deltas, which are packed once.
  struct {
    Panels<T> panels;
    std::pair<Index, const T*> source{};
  } deltas;

  MatrixView<T> matrix(int slot, Index rows, Index cols) {
    slots_[slot].ensure(rows * cols);
    return {slots_[slot].data(), rows, cols};
  }
  MatrixView<T> zeros(int slot, Index rows, Index cols) {
    const MatrixView<T> view = matrix(slot, rows, cols);
    std::fill_n(view.data, rows * cols, T{0});
    return view;
  }

 private:
  Buffer<T> slots_[4];
};

// Threads get whole groups of examples, so sums over a group are the same on any number of them.
inline constexpr Index kExampleGroup = 4;

template <class T>
class Layer {
 public:
  Layer(Shape in, Shape out) : in(in), out(out) {}
  virtual ~Layer() = default;

  // Makes room for what a pass keeps besides `output` and `delta`.
  virtual void reserve(const Batch<T>&, bool /*backward*/) {}
  // Writes `output`; the network then applies `activation` to it.
  virtual void forward(const Batch<T>&, Range examples, Scratch<T>&) = 0;
  // Reads `delta`, from before the activation, and writes `input_delta`. A layer with weights is
  // also called when that is null.
  virtual void backward(const Batch<T>&, Range examples, Scratch<T>&) = 0;

  // A layer that couples the examples of a training batch sees all of them before each pass.
  virtual bool couples_examples() const { return false; }
  virtual void before_forward(const Batch<T>&) {}
  virtual void before_backward(const Batch<T>&) {}

  // The rest concerns layers with weights, after a backward pass.
  virtual double squared_gradient_norm(const Batch<T>&, Index /*example*/, Scratch<T>&) {
    return 0;
  }
  // A chance to sum gradients over groups of examples, once their deltas are final.
  virtual void sum_groups(const Batch<T>&, Range /*examples*/, Scratch<T>&) {}
  // Part of the gradient summed over the batch. The bias is row `weights.rows`, and comes alone.
  virtual void gradient(const Batch<T>&, Range /*rows*/, Range /*cols*/, MatrixView<T> /*sums*/,
                        Scratch<T>&) {}

  virtual bool takes_sparse_rows() const { return false; }
  virtual bool sums_groups() const { return false; }
  virtual bool decays() const { return true; }
  // Multiply-adds for one example's forward pass.
  virtual Index cost() const { return out.size() + out.positions() * weights.rows * weights.cols; }

  bool has_weights() const { return weights.data != nullptr; }
  const T* input_of(Index example) const { return input + example * in.size(); }
  T* input_delta_of(Index example) const { return input_delta + example * in.size(); }
  T* output_of(Index example) { return output.data() + example * out.size(); }
  T* delta_of(Index example) { return delta.data() + example * out.size(); }

  const Shape in;
  const Shape out;
  Activation activation = Activation::identity;
  MatrixView<T> weights;
  T* bias = nullptr;

  const T* input = nullptr;
  T* input_delta = nullptr;
  Buffer<T> output;
  Buffer<T> delta;

 protected:
  void fill_with_bias(MatrixView<T> sums) const {
    loops<T>().copy_rows({sums.data, sums.stride, bias, 0, sums.rows, sums.cols});
  }
};

template <class T>
using LayerPointer = std::unique_ptr<Layer<T>>;

}  // namespace fastml::network
