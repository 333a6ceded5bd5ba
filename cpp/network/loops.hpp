// The vector loops of neural networks: everything but the matrix product itself.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::network {

enum class Activation { identity, relu, sigmoid, tanh };

// Rows of `cols` values to be read at `from` and written at `to`. A stride may be 0, and the rows
// of one side may overlap each other.
template <class T>
struct RowTransfer {
  T* to;
  Index to_stride;
  const T* from;
  Index from_stride;
  Index rows;
  Index cols;
};

// Windows over one image that is stored row by row, channels last.
struct Pooling {
  Index width;
  Index channels;
  Index window_height;
  Index window_width;
  Index stride;
  Index out_height;
  Index out_width;
};

// One optimiser step, along gradient * gradient_scale + weight * decay.
template <class T>
struct Step {
  T gradient_scale;
  T decay;
  T rate;
  T momentum;
  T second_momentum;
  T epsilon;
  bool nesterov;
};

template <class T>
struct Loops {
  // Returns the sum of the squared weights before the step.
  using Update = T (*)(const Step<T>&, const T* gradient, T* weights, T* first_moment,
                       T* second_moment, Index count);

  void (*copy_rows)(const RowTransfer<T>&);
  void (*add_rows)(const RowTransfer<T>&);
  // Adds all rows to the one at `to`.
  void (*sum_rows)(const RowTransfer<T>&);
  // These two fill the rows that they write with zeros, up to a whole number of vectors. The first
  // writes panels of `to_stride` columns, one after the other.
  void (*pack_rows)(const RowTransfer<T>&);
  void (*pack_transposed)(const RowTransfer<T>&);
  void (*add_scaled)(T* sum, T weight, const T* row, Index count);
  // sum += a sparse row of `size` entries times a matrix of `count` columns
  void (*add_sparse_product)(T* sum, const T* values, const std::int32_t* columns, Index size,
                             const T* matrix, Index stride, Index count);

  void (*activate)(Activation, T* values, Index count);
  void (*activate_backward)(Activation, const T* outputs, T* deltas, Index count);

  void (*max_pool)(const Pooling&, const T* image, T* pooled);
  // The backward passes of pooling add to `image_delta`.
  void (*max_pool_backward)(const Pooling&, const T* image, const T* pooled, const T* delta,
                            T* image_delta);
  void (*average_pool)(const Pooling&, const T* image, T* pooled);
  void (*average_pool_backward)(const Pooling&, const T* delta, T* image_delta);

  // `memory` is what one step keeps for its backward pass: kLstmMemory rows of `units` values.
  void (*lstm)(const T* sums, T* cell, T* hidden, T* memory, Index units);
  void (*lstm_backward)(const T* memory, const T* hidden_delta, T* cell_delta, T* sum_deltas,
                        Index units);

  Update sgd;
  Update adam;
};

// The input, forget, candidate and output gates, the previous cell, and tanh of the new one.
inline constexpr Index kLstmMemory = 6;
inline constexpr Index kLstmGates = 4;

struct LoopTable : simd::PerType<Loops> {
  static const LoopTable baseline, avx2, avx512;
};

template <class T>
const Loops<T>& loops() {
  return simd::routines<LoopTable, T>();
}

}  // namespace fastml::network
