#include "network/network.hpp"

#include <limits>

#include "base/errors.hpp"
#include "network/denormals.hpp"

namespace fastml::network {
namespace {

// A thread takes at most this many examples through the layers at once: enough to repay packing
// the weights, and few enough that they stay in its cache.
constexpr Index kMaxBlock = 144;
// In a longer block, a last tile that is partly empty costs little.
constexpr Index kShortBlock = 4 * simd::kTileRows;
// Bounds a thread's activations in prediction, where the block is ours to choose.
constexpr Index kBlockValues = 1 << 20;

}  // namespace

template <class T>
Network<T>::Network(const std::vector<Blueprint<T>>& blueprints) : scratch_(max_threads()) {
  require(!blueprints.empty(), "A network needs a layer.");
  for (const Blueprint<T>& blueprint : blueprints) {
    LayerPointer<T> layer = build_layer(blueprint, std::ssize(layers_));
    require(layers_.empty() || last().out.size() == layer->in.size(), "The layers do not fit.");
    cost_ += layer->cost();
    values_per_example_ += layer->in.size() + layer->out.size();
    if (layer->sums_groups()) block_multiple_ = kExampleGroup;
    if (first_trained_ == std::ssize(layers_) && !layer->has_weights()) ++first_trained_;
    layers_.push_back(std::move(layer));
  }
  const auto& costliest = *std::ranges::max_element(layers_, {}, &Layer<T>::cost);
  examples_per_tile_ = ceil_div(simd::kTileRows, costliest->out.positions());
}

template <class T>
int Network<T>::threads(double multiply_adds) const {
  return std::min(scratch_.size(), threads_for_products(multiply_adds));
}

template <class T>
bool Network<T>::couples_examples() const {
  return std::ranges::any_of(layers_, [](const auto& layer) { return layer->couples_examples(); });
}

template <class T>
Index Network<T>::max_length() const {
  Index length = std::numeric_limits<std::int32_t>::max();
  for (const auto& layer : layers_) {
    for (const Shape& shape : {layer->in, layer->out}) {
      if (shape.ragged) length = std::min(length, shape.positions());
    }
  }
  return length;
}

template <class T>
void Network<T>::start_batch(const Inputs& inputs, Selection rows, Purpose purpose) {
  const bool training = purpose == Purpose::train, backward = purpose != Purpose::predict;
  ++batch_.serial;
  batch_.size = rows.size();
  batch_.training = training;
  batch_.step_starts.assign(inputs.lengths.empty() ? 0 : batch_.size + 1, 0);
  for (Index i = 0; !inputs.lengths.empty() && i < batch_.size; ++i) {
    batch_.step_starts[i + 1] = batch_.step_starts[i] + inputs.lengths[rows[i]];
  }

  const T* input = nullptr;
  const auto* dense = std::get_if<MatrixView<const T>>(&inputs.rows);
  if (dense && !rows.order) {
    input = dense->row(rows[0]);
  } else if (std::holds_alternative<CsrView<T>>(inputs.rows) && first().takes_sparse_rows()) {
    batch_.sparse_rows.resize(batch_.size);
  } else {
    gathered_.ensure(batch_.size * first().in.size());
    input = gathered_.data();
  }

  T* input_delta = nullptr;
  for (Index place = 0; const auto& layer : layers_) {
    const bool needs_delta = backward && (!training || place++ >= first_trained_);
    layer->output.ensure(batch_.size * layer->out.size());
    if (needs_delta) layer->delta.ensure(batch_.size * layer->out.size());
    layer->input = std::exchange(input, layer->output.data());
    layer->input_delta = std::exchange(input_delta, needs_delta ? layer->delta.data() : nullptr);
    layer->reserve(batch_, backward);
  }
}

template <class T>
void Network<T>::add_forward(Stages& stages, const Inputs& inputs, Selection rows) {
  stages.push_back({[this, &inputs, rows](Range examples, Scratch<T>&) {
    for (Index i = examples.begin; i < examples.end; ++i) {
      if (!first().input) {
        batch_.sparse_rows[i] = std::get<CsrView<T>>(inputs.rows).row(rows[i]);
      } else if (first().input == gathered_.data()) {
        read_row(inputs.rows, rows[i], gathered_.data() + i * first().in.size());
      }
    }
  }});
  for (const auto& pointer : layers_) {
    Layer<T>* layer = pointer.get();
    stages.push_back({[this, layer](Range examples, Scratch<T>& scratch) {
      layer->forward(batch_, examples, scratch);
      loops<T>().activate(layer->activation, layer->output_of(examples.begin),
                          examples.size() * layer->out.size());
    }});
    if (batch_.training && layer->couples_examples()) {
      stages.back().before = [this, layer] { layer->before_forward(batch_); };
    }
  }
}

// Takes the deltas through one layer, and through the activation of the one before it.
template <class T>
void Network<T>::backward_layer(Index place, Range examples, Scratch<T>& scratch) {
  if (place < std::ssize(layers_)) layers_[place]->backward(batch_, examples, scratch);
  if (place == (batch_.training ? first_trained_ : 0)) return;
  Layer<T>& below = *layers_[place - 1];
  loops<T>().activate_backward(below.activation, below.output_of(examples.begin),
                               below.delta_of(examples.begin), examples.size() * below.out.size());
}

template <class T>
void Network<T>::add_backward(Stages& stages, const Task& set_deltas) {
  stages.push_back({set_deltas});
  for (Index place = std::ssize(layers_); place >= (batch_.training ? first_trained_ : 0);
       --place) {
    stages.push_back({[this, place](Range examples, Scratch<T>& scratch) {
      backward_layer(place, examples, scratch);
    }});
    if (batch_.training && place < std::ssize(layers_) && layers_[place]->couples_examples()) {
      stages.back().before = [this, place] { layers_[place]->before_backward(batch_); };
    }
  }
}

template <class T>
void Network<T>::repeat_backward(Range examples, Scratch<T>& scratch) {
  for (Index place = std::ssize(layers_) - 1; place >= first_trained_; --place) {
    backward_layer(place, examples, scratch);
  }
}

template <class T>
void Network<T>::run(const Stages& stages) {
  const int team = threads(static_cast<double>(batch_.size) * static_cast<double>(cost_));
  const Index blocks = round_up(ceil_div(batch_.size, kMaxBlock), team);
  Index block = ceil_div(batch_.size, blocks);
  // A thread reads all the weights for its block, so many threads get whole register tiles, even if
  // that leaves some of them idle.
  if (block < kShortBlock) block = round_up(block, examples_per_tile_);
  block = round_up(block, block_multiple_);
  for (auto begin = stages.begin(); begin != stages.end();) {
    if (begin->before) begin->before();
    const auto end =
        std::find_if(begin + 1, stages.end(), [](const Stage& stage) { return !!stage.before; });
    parallel_blocks(batch_.size, block, team, [&](Range examples, int worker) {
      const FlushDenormals flush;
      for (auto stage = begin; stage != end; ++stage) stage->task(examples, scratch_[worker]);
    });
    begin = end;
  }
}

template <class T>
Index Network<T>::rows_per_pass() const {
  return scratch_.size() * std::clamp(kBlockValues / values_per_example_, kExampleGroup, kMaxBlock);
}

template <class T>
void Network<T>::predict(const Inputs& inputs, MatrixView<T> outputs, bool keep) {
  const Index step = keep ? outputs.rows : rows_per_pass();
  for (Index row = 0; row < outputs.rows; row += step) {
    const Selection rows{{row, std::min(outputs.rows, row + step)}};
    start_batch(inputs, rows, keep ? Purpose::differentiate : Purpose::predict);
    Stages stages;
    add_forward(stages, inputs, rows);
    stages.push_back({[&](Range examples, Scratch<T>&) {
      std::copy_n(last().output_of(examples.begin), examples.size() * outputs.cols,
                  outputs.row(row + examples.begin));
    }});
    run(stages);
  }
}

template <class T>
void Network<T>::pull_back(const Inputs& inputs, MatrixView<const T> output_weights,
                           MatrixView<T> gradients, bool kept) {
  const Index step = kept ? gradients.rows : rows_per_pass();
  for (Index row = 0; row < gradients.rows; row += step) {
    const Selection rows{{row, std::min(gradients.rows, row + step)}};
    start_batch(inputs, rows, Purpose::differentiate);
    first().input_delta = gradients.row(row);
    Stages stages;
    if (!kept) add_forward(stages, inputs, rows);
    add_backward(stages, [&](Range examples, Scratch<T>&) {
      std::copy_n(output_weights.row(row + examples.begin), examples.size() * output_weights.cols,
                  last().delta_of(examples.begin));
    });
    run(stages);
  }
}

template <class T>
void Network<T>::train_pass(const Inputs& inputs, Selection rows, Index step, std::uint64_t seed,
                            const Task& set_deltas, const Task& adjust_deltas) {
  require(first_trained_ < std::ssize(layers_), "The network has no weights to train.");
  batch_.step = step;
  batch_.seed = seed;
  start_batch(inputs, rows, Purpose::train);
  Stages stages;
  add_forward(stages, inputs, rows);
  add_backward(stages, set_deltas);
  if (adjust_deltas) stages.push_back({adjust_deltas});
  stages.push_back({[this](Range examples, Scratch<T>& scratch) {
    for (const auto& layer : layers_) layer->sum_groups(batch_, examples, scratch);
  }});
  run(stages);
}

template class Network<float>;
template class Network<double>;

}  // namespace fastml::network
