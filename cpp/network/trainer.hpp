// Gradients of a network's loss, and optimiser steps.
//
// A step has two parallel phases. First each thread takes some examples forward and back. Then
// each takes some tiles of the weights, sums a tile's gradient over the whole batch, and updates
// the tile while it is in cache. No thread holds a copy of the gradient, and no sum depends on
// the number of threads.
//
// Flat vectors (gradients, moments) hold each trained layer's weights and then its bias.
#pragma once

#include "network/network.hpp"
#include "network/targets.hpp"

namespace fastml::network {

template <class T>
struct Optimiser {
  bool adam;
  bool nesterov;
  double rate;
  // Adam's first decay rate, or the momentum of SGD.
  double momentum;
  double second_momentum;
  double epsilon;
  // A batch's objective is (the sum of its losses + alpha |weights|^2 / 2) / its weight.
  double alpha;
  // The gradient of the mean loss is shortened to this length; infinite for never.
  double clip_norm;
  // One flat vector for SGD, two for Adam.
  MatrixView<T> moments;
};

template <class T>
class Trainer {
 public:
  explicit Trainer(Network<T>& network);

  Index parameter_count() const { return parameter_count_; }

  // Steps through `order` in batches. Row i of `losses` gets the mean loss and the penalty of
  // batch i. After one that is not finite, training stops and the other rows stay as they were.
  void train(const Inputs& inputs, const Targets& targets, std::span<const Index> order,
             Index batch_size, const Optimiser<T>& optimiser, Index first_step, std::uint64_t seed,
             MatrixView<double> losses);

  // Adds the gradients of all rows to `sums`, and returns the sum of their losses. Unless `norms`
  // is empty, it gets the length of each row's gradient, which is then shortened to `clip_norm`.
  double add_gradients(const Inputs& inputs, const Targets& targets, std::uint64_t seed,
                       double clip_norm, std::span<double> norms, std::span<double> sums);

  // One step along scale * gradient + decay * weights. Returns |weights|^2 from before it.
  double descend(std::span<const double> gradient, double scale, double decay,
                 const Optimiser<T>& optimiser, Index step);

 private:
  struct Tile {
    Layer<T>* layer;
    Range rows;
    Range cols;
    // Of the tile's first value in a flat vector.
    Index offset;
  };
  struct Worker {
    Buffer<T> gradient;
  };

  double propagate(const Inputs& inputs, const Targets& targets, Selection rows, Index step,
                   std::uint64_t seed, const typename Network<T>::Task& adjust_deltas);
  void clip_examples(Range examples, double clip_norm, double* norms, Scratch<T>& scratch);
  template <class Body>
  double sum_over_tiles(double multiply_adds, const Body& body);
  double add_batch_gradient(std::span<double> sums);
  void fetch_state(const Tile& tile, const Optimiser<T>& optimiser, Panels<T>& panels) const;
  double update(const Tile& tile, MatrixView<T> gradient, Step<T> step,
                const Optimiser<T>& optimiser) const;
  double batch_cost() const;

  Network<T>& network_;
  std::vector<Tile> tiles_;
  Index parameter_count_ = 0;
  std::vector<double> tile_sums_;
  std::vector<double> example_losses_;
  PerWorker<Worker> workers_;
};

}  // namespace fastml::network
