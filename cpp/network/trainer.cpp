#include "network/trainer.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "base/errors.hpp"
#include "base/random.hpp"
#include "network/affine.hpp"
#include "network/denormals.hpp"

namespace fastml::network {
namespace {

// Tall enough to repay packing the deltas, and small enough to share out evenly.
constexpr Index kTileHeight = 8 * simd::kTileRows;
// Updating a weight takes about as long as this many multiply-adds.
constexpr double kUpdateCost = 32;
// Longer sums of gradients continue in double precision.
constexpr Index kRowsPerSum = 1024;

template <class T>
Step<T> make_step(const Optimiser<T>& optimiser, Index step, double scale, double decay) {
  double rate = optimiser.rate;
  if (optimiser.adam) {
    const auto count = static_cast<double>(step + 1);
    rate *= std::sqrt(1 - std::pow(optimiser.second_momentum, count)) /
            (1 - std::pow(optimiser.momentum, count));
  }
  return {.gradient_scale = static_cast<T>(scale),
          .decay = static_cast<T>(decay),
          .rate = static_cast<T>(rate),
          .momentum = static_cast<T>(optimiser.momentum),
          .second_momentum = static_cast<T>(optimiser.second_momentum),
          .epsilon = static_cast<T>(optimiser.epsilon),
          .nesterov = optimiser.nesterov};
}

}  // namespace

template <class T>
Trainer<T>::Trainer(Network<T>& network) : network_(network), workers_(max_threads()) {
  for (const auto& layer : network.layers()) {
    if (!layer->has_weights()) continue;
    const Index height = layer->weights.rows, width = layer->weights.cols;
    const auto add_tiles = [&](Range rows) {
      for (Index col = 0; col < width; col += kColumnBlock) {
        tiles_.push_back({layer.get(), rows, Range{col, std::min(width, col + kColumnBlock)},
                          parameter_count_ + rows.begin * width + col});
      }
    };
    for (Index row = 0; row < height; row += kTileHeight) {
      add_tiles({row, std::min(height, row + kTileHeight)});
    }
    add_tiles({height, height + 1});
    parameter_count_ += (height + 1) * width;
  }
  tile_sums_.resize(tiles_.size());
}

template <class T>
double Trainer<T>::propagate(const Inputs& inputs, const Targets& targets, Selection rows,
                             Index step, std::uint64_t seed,
                             const typename Network<T>::Task& adjust_deltas) {
  example_losses_.resize(rows.size());
  Layer<T>& last = network_.last();
  const auto set_deltas = [&](Range examples, Scratch<T>&) {
    for (Index i = examples.begin; i < examples.end; ++i) {
      example_losses_[i] =
          example_loss(targets, rows[i], last.out, network_.batch().length(i, last.out),
                       last.output_of(i), last.delta_of(i));
    }
  };
  network_.train_pass(inputs, rows, step, RandomStream(seed, step).bits(), set_deltas,
                      adjust_deltas);
  return std::accumulate(example_losses_.begin(), example_losses_.end(), 0.0);
}

// Deltas are linear in the last one, so scaling that and going back again scales the gradient.
// That holds only until they underflow or cancel, so a shortened gradient is measured again. One
// that is still too long is shortened with more to spare, and at last dropped.
template <class T>
void Trainer<T>::clip_examples(Range examples, double clip_norm, double* norms,
                               Scratch<T>& scratch) {
  constexpr double kRounding = std::numeric_limits<T>::epsilon();
  // The gradient's own products are rounded once more.
  const double longest = clip_norm * (1 - 2 * kRounding);
  const auto measure = [&](Index example) {
    double squared = 0;
    for (const auto& layer : network_.layers()) {
      squared += layer->squared_gradient_norm(network_.batch(), example, scratch);
    }
    return std::sqrt(squared);
  };
  for (Index i = examples.begin; i < examples.end; ++i) norms[i] = measure(i);

  Layer<T>& last = network_.last();
  std::vector<double> lengths(norms + examples.begin, norms + examples.end);
  for (const double share : {1 - 64 * kRounding, 0.9, 0.0}) {
    const auto is_too_long = [&](Index i) { return !(lengths[i - examples.begin] <= longest); };
    bool any_scaled = false;
    for (Index i = examples.begin; i < examples.end; ++i) {
      if (!is_too_long(i)) continue;
      const double scale = share * longest / lengths[i - examples.begin];
      for (T& delta : std::span(last.delta_of(i), last.out.size())) {
        delta = scale > 0 ? static_cast<T>(delta * scale) : T{0};
      }
      any_scaled = true;
    }
    if (!any_scaled) return;
    network_.repeat_backward(examples, scratch);
    for (Index i = examples.begin; i < examples.end; ++i) {
      if (is_too_long(i)) lengths[i - examples.begin] = measure(i);
    }
  }
}

// Sums body(tile, room for its gradient, scratch) over the tiles.
template <class T>
template <class Body>
double Trainer<T>::sum_over_tiles(double multiply_adds, const Body& body) {
  const int threads = std::min(workers_.size(), network_.threads(multiply_adds));
  parallel_for(std::ssize(tiles_), threads, [&](Index item, int worker) {
    const FlushDenormals flush;
    const Tile& tile = tiles_[item];
    Buffer<T>& room = workers_[worker].gradient;
    room.ensure(kTileHeight * kColumnBlock);
    tile_sums_[item] = body(tile, MatrixView<T>{room.data(), tile.rows.size(), tile.cols.size()},
                            network_.scratch(worker));
  });
  return std::accumulate(tile_sums_.begin(), tile_sums_.end(), 0.0);
}

template <class T>
double Trainer<T>::batch_cost() const {
  return 1.0 * network_.batch().size * network_.cost() + kUpdateCost * parameter_count_;
}

// Returns the squared length of the batch's gradient.
template <class T>
double Trainer<T>::add_batch_gradient(std::span<double> sums) {
  const auto add_scaled = simd::routines<simd::RowMathTable, T>().add_scaled;
  return sum_over_tiles(
      batch_cost(), [&](const Tile& tile, MatrixView<T> part, Scratch<T>& scratch) {
        tile.layer->gradient(network_.batch(), tile.rows, tile.cols, part, scratch);
        for (Index i = 0; i < part.rows; ++i) {
          add_scaled(&sums[tile.offset + i * tile.layer->weights.cols], 1, part.row(i), part.cols);
        }
        return squared_norm(part.data, part.rows * part.cols);
      });
}

// What update() needs arrives in the cache while the tile's gradient is summed.
template <class T>
void Trainer<T>::fetch_state(const Tile& tile, const Optimiser<T>& optimiser,
                             Panels<T>& panels) const {
  const auto& weights = tile.layer->weights;
  if (tile.cols.size() != weights.cols || tile.rows.begin == weights.rows) {
    return panels.fetch_meanwhile({});
  }
  const auto run = [&](const T* first) {
    return std::span(first, tile.rows.size() * weights.cols);
  };
  panels.fetch_meanwhile({run(weights.row(tile.rows.begin)),
                          run(optimiser.moments.row(0) + tile.offset),
                          run(optimiser.moments.row(optimiser.moments.rows - 1) + tile.offset)});
}

// Returns the sum of the squared weights that decay.
template <class T>
double Trainer<T>::update(const Tile& tile, MatrixView<T> gradient, Step<T> step,
                          const Optimiser<T>& optimiser) const {
  const Layer<T>& layer = *tile.layer;
  const bool is_bias = tile.rows.begin == layer.weights.rows;
  const bool decays = !is_bias && layer.decays();
  if (!decays) step.decay = 0;
  T* weights = (is_bias ? layer.bias : layer.weights.row(tile.rows.begin)) + tile.cols.begin;
  T* first = optimiser.moments.row(0) + tile.offset;
  T* second = optimiser.moments.row(optimiser.moments.rows - 1) + tile.offset;

  const Index stride = layer.weights.cols;
  if (gradient.cols == stride) gradient = {gradient.data, 1, gradient.rows * stride};
  const auto rule = optimiser.adam ? loops<T>().adam : loops<T>().sgd;
  double squares = 0;
  for (Index i = 0, at = 0; i < gradient.rows; ++i, at += stride) {
    squares += rule(step, gradient.row(i), weights + at, first + at, second + at, gradient.cols);
  }
  return decays ? squares : 0;
}

template <class T>
double Trainer<T>::descend(std::span<const double> gradient, double scale, double decay,
                           const Optimiser<T>& optimiser, Index step) {
  const Step<T> settings = make_step(optimiser, step, scale, decay);
  return sum_over_tiles(kUpdateCost * parameter_count_, [&](const Tile& tile, MatrixView<T> part,
                                                            Scratch<T>&) {
    for (Index i = 0; i < part.rows; ++i) {
      std::copy_n(&gradient[tile.offset + i * tile.layer->weights.cols], part.cols, part.row(i));
    }
    return update(tile, part, settings, optimiser);
  });
}

template <class T>
void Trainer<T>::train(const Inputs& inputs, const Targets& targets, std::span<const Index> order,
                       Index batch_size, const Optimiser<T>& optimiser, Index first_step,
                       std::uint64_t seed, MatrixView<double> losses) {
  std::vector<double> whole_gradient;
  for (Index batch = 0; batch < losses.rows; ++batch) {
    const Index step = first_step + batch, begin = batch * batch_size;
    const Selection rows{{begin, std::min<Index>(std::ssize(order), begin + batch_size)},
                         order.data()};
    double weight = 0;
    for (Index i = 0; i < rows.size(); ++i) weight += targets.weight(rows[i]);
    const double decay = optimiser.alpha / weight;
    losses(batch, 0) = propagate(inputs, targets, rows, step, seed, nullptr) / weight;
    if (!std::isfinite(losses(batch, 0))) return;

    double squares;
    if (std::isfinite(optimiser.clip_norm)) {
      // No tile can move before the length of the whole gradient is known.
      whole_gradient.assign(parameter_count_, 0);
      const double norm = std::sqrt(add_batch_gradient(whole_gradient)) / weight;
      const double scale = std::min(1.0, optimiser.clip_norm / norm) / weight;
      squares = descend(whole_gradient, scale, decay, optimiser, step);
    } else {
      const Step<T> settings = make_step(optimiser, step, 1 / weight, decay);
      squares = sum_over_tiles(
          batch_cost(), [&](const Tile& tile, MatrixView<T> part, Scratch<T>& scratch) {
            fetch_state(tile, optimiser, scratch.deltas.panels);
            tile.layer->gradient(network_.batch(), tile.rows, tile.cols, part, scratch);
            return update(tile, part, settings, optimiser);
          });
    }
    losses(batch, 1) = decay * squares / 2;
  }
}

template <class T>
double Trainer<T>::add_gradients(const Inputs& inputs, const Targets& targets, std::uint64_t seed,
                                 double clip_norm, std::span<double> norms,
                                 std::span<double> sums) {
  require(norms.empty() || !network_.couples_examples(),
          "Batch normalisation leaves no example a gradient of its own.");
  const Index count = row_count(inputs.rows);
  double loss = 0;
  for (Index row = 0; row < count; row += kRowsPerSum) {
    typename Network<T>::Task clip;
    if (!norms.empty()) {
      clip = [&](Range examples, Scratch<T>& scratch) {
        clip_examples(examples, clip_norm, &norms[row], scratch);
      };
    }
    loss +=
        propagate(inputs, targets, {{row, std::min(count, row + kRowsPerSum)}}, row, seed, clip);
    add_batch_gradient(sums);
  }
  return loss;
}

template class Trainer<float>;
template class Trainer<double>;

}  // namespace fastml::network
