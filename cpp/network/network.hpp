// A stack of layers with its buffers, and the passes of a batch through it. The weights belong to
// the caller. One object serves one call at a time.
//
// example  One row, image or sequence. A batch is the examples of one step.
// delta    The gradient of the loss with respect to a layer's output.
// stage    Work on a range of examples that needs no other range, so threads share it freely.
// panel    A strip of a matrix, packed for the microkernel (product.hpp).
#pragma once

#include <functional>

#include "base/parallel.hpp"
#include "network/blueprint.hpp"
#include "network/examples.hpp"

namespace fastml::network {

// The threads worth waking for this many multiply-adds, which run a vector at a time.
inline int threads_for_products(double count) { return threads_for(count / 12); }

template <class T>
class Network {
 public:
  // Work on a range of the batch's examples.
  using Task = std::function<void(Range examples, Scratch<T>&)>;

  explicit Network(const std::vector<Blueprint<T>>& blueprints);

  // With `keep`, all rows make one batch, whose activations pull_back() can use.
  void predict(const Inputs& inputs, MatrixView<T> outputs, bool keep);
  // The gradient of sum(output_weights * outputs) with respect to the inputs. Unless `kept`, the
  // forward pass is repeated, a few rows at a time.
  void pull_back(const Inputs& inputs, MatrixView<const T> output_weights, MatrixView<T> gradients,
                 bool kept);

  // One training batch forward and back. `set_deltas` fills the last layer's delta, and
  // `adjust_deltas` may change it once all others are known, and then call repeat_backward().
  void train_pass(const Inputs& inputs, Selection rows, Index step, std::uint64_t seed,
                  const Task& set_deltas, const Task& adjust_deltas);
  void repeat_backward(Range examples, Scratch<T>& scratch);

  const std::vector<LayerPointer<T>>& layers() const { return layers_; }
  Layer<T>& first() const { return *layers_.front(); }
  Layer<T>& last() const { return *layers_.back(); }
  const Batch<T>& batch() const { return batch_; }
  Scratch<T>& scratch(int worker) { return scratch_[worker]; }
  int threads(double multiply_adds) const;
  Index cost() const { return cost_; }
  bool couples_examples() const;
  // The longest sequence that every ragged layer has room for.
  Index max_length() const;

 private:
  // Part of a pass, and what must first be done for the whole batch, if anything.
  struct Stage {
    Task task;
    std::function<void()> before = nullptr;
  };
  using Stages = std::vector<Stage>;

  // Only the last two keep what a backward pass needs.
  enum class Purpose { predict, differentiate, train };

  void start_batch(const Inputs& inputs, Selection rows, Purpose purpose);
  void add_forward(Stages& stages, const Inputs& inputs, Selection rows);
  void add_backward(Stages& stages, const Task& set_deltas);
  void backward_layer(Index place, Range examples, Scratch<T>& scratch);
  void run(const Stages& stages);
  Index rows_per_pass() const;

  std::vector<LayerPointer<T>> layers_;
  Index cost_ = 0;
  Index values_per_example_ = 0;
  // The backward pass of training ends at the first layer with weights.
  Index first_trained_ = 0;
  Index block_multiple_ = 1;
  Index examples_per_tile_ = 1;
  Batch<T> batch_;
  Buffer<T> gathered_;
  PerWorker<Scratch<T>> scratch_;
};

}  // namespace fastml::network
