#include "network/loops.hpp"

#include "simd/elementary.hpp"
#include "simd/transpose.hpp"

namespace fastml::network {
namespace {

using namespace simd;

// One vector's worth of positions in a row, to be read or written in any array.
template <class T>
struct WholeVector {
  Index at;
  FASTML_INLINE Vec<T> operator()(const T* row) const { return load(row + at); }
  FASTML_INLINE void put(T* row, Vec<T> values) const { store(row + at, values); }
};

template <class T>
struct PartVector {
  Index at;
  Index count;
  FASTML_INLINE Vec<T> operator()(const T* row) const { return load_first(row + at, count); }
  FASTML_INLINE void put(T* row, Vec<T> values) const { store_first(row + at, count, values); }
};

template <class T, class Body>
[[gnu::flatten]] FASTML_INLINE void each_vector(Index count, Body body) {
  Index at = 0;
  for (; at + kLanes<T> <= count; at += kLanes<T>) body(WholeVector<T>{at});
  if (at < count) body(PartVector<T>{at, count - at});
}

template <class T, class Body>
FASTML_INLINE void each_row_vector(RowTransfer<T> rows, Body body) {
  for (Index i = 0; i < rows.rows; ++i, rows.to += rows.to_stride, rows.from += rows.from_stride) {
    each_vector<T>(rows.cols, [&](auto lanes) { body(lanes, rows.to, rows.from); });
  }
}

template <class T>
void copy_rows(const RowTransfer<T>& rows) {
  each_row_vector(rows, [](auto lanes, T* to, const T* from) { lanes.put(to, lanes(from)); });
}

template <class T>
void add_rows(const RowTransfer<T>& rows) {
  each_row_vector(rows,
                  [](auto lanes, T* to, const T* from) { lanes.put(to, lanes(to) + lanes(from)); });
}

template <class T>
void sum_rows(const RowTransfer<T>& rows) {
  each_vector<T>(rows.cols, [&](auto lanes) {
    Vec<T> sum{};
    for (Index i = 0; i < rows.rows; ++i) sum += lanes(rows.from + i * rows.from_stride);
    lanes.put(rows.to, lanes(rows.to) + sum);
  });
}

template <class T>
void pack_rows(const RowTransfer<T>& transfer) {
  const RowTransfer<T> rows = transfer;
  // A few whole rows at a time, which the processor sees coming.
  constexpr Index kRows = 4;
  for (Index first = 0; first < rows.rows; first += kRows) {
    const Index count = min(kRows, rows.rows - first);
    for (Index col = 0; col < rows.cols; col += rows.to_stride) {
      each_row_vector<T>(
          {rows.to + col * rows.rows + first * rows.to_stride, rows.to_stride,
           rows.from + first * rows.from_stride + col, rows.from_stride, count,
           min(rows.to_stride, rows.cols - col)},
          [](auto lanes, T* to, const T* from) { store(to + lanes.at, lanes(from)); });
    }
  }
}

template <class T>
void pack_transposed(const RowTransfer<T>& transfer) {
  const RowTransfer<T> rows = transfer;
  for (Index first = 0; first < rows.rows; first += kLanes<T>) {
    each_vector<T>(rows.cols, [&](auto lanes) {
      Vec<T> square[kLanes<T>];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes<T>; ++i) {
        const Index row = first + i;
        square[i] = row < rows.rows ? lanes(rows.from + row * rows.from_stride) : Vec<T>{};
      }
      transpose_square(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes<T>; ++i) {
        const Index col = lanes.at + i;
        if (col < rows.cols) store(rows.to + col * rows.to_stride + first, square[i]);
      }
    });
  }
}

template <class T>
void add_scaled(T* sum, T weight, const T* row, Index count) {
  each_vector<T>(count, [&](auto lanes) { lanes.put(sum, lanes(sum) + weight * lanes(row)); });
}

// Strips of `vectors` stay in registers, and narrower ones take what is left.
template <class T, int vectors = 8>
void add_sparse_product(T* sum, const T* values, const std::int32_t* columns, Index size,
                        const T* matrix, Index stride, Index count) {
  constexpr Index kWidth = vectors * kLanes<T>;
  for (; count >= kWidth; count -= kWidth, sum += kWidth, matrix += kWidth) {
    Vec<T> sums[vectors];
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) sums[v] = load(sum + v * kLanes<T>);
    for (Index at = 0; at < size; ++at) {
      const T* row = matrix + columns[at] * stride;
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) sums[v] += values[at] * load(row + v * kLanes<T>);
    }
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) store(sum + v * kLanes<T>, sums[v]);
  }
  if (count == 0) return;
  if constexpr (vectors > 1) {
    add_sparse_product<T, vectors / 2>(sum, values, columns, size, matrix, stride, count);
  } else {
    Vec<T> rest = load_first(sum, count);
    for (Index at = 0; at < size; ++at)
      rest += values[at] * load_first(matrix + columns[at] * stride, count);
    store_first(sum, count, rest);
  }
}

template <class V>
FASTML_INLINE V sigmoid(V x) {
  return LaneOf<V>{1} / (LaneOf<V>{1} + exp(-x));
}

template <class T>
void activate(Activation activation, T* values, Index count) {
  switch (activation) {
    case Activation::identity:
      return;
    case Activation::relu:
      // In this order a NaN survives, and reaches the loss.
      return transform(values, count, [](Vec<T> x) { return max(Vec<T>{}, x); });
    case Activation::sigmoid:
      return transform(values, count, [](Vec<T> x) { return sigmoid(x); });
    case Activation::tanh:
      return transform(values, count, [](Vec<T> x) { return tanh(x); });
  }
}

template <class T>
void activate_backward(Activation activation, const T* outputs, T* deltas, Index count) {
  const auto apply = [&](auto chain_rule) {
    each_vector<T>(
        count, [&](auto lanes) { lanes.put(deltas, chain_rule(lanes(outputs), lanes(deltas))); });
  };
  switch (activation) {
    case Activation::identity:
      return;
    case Activation::relu:
      return apply([](Vec<T> y, Vec<T> delta) { return y > T{0} ? delta : Vec<T>{}; });
    case Activation::sigmoid:
      return apply([](Vec<T> y, Vec<T> delta) { return delta * y * (T{1} - y); });
    case Activation::tanh:
      return apply([](Vec<T> y, Vec<T> delta) { return delta * (T{1} - y * y); });
  }
}

// Calls body(lanes, window, out) for each vector of channels of each pooled pixel. `out` is that
// pixel's offset, and window(visit) calls visit(offset) for each image pixel under it.
template <class T, class Body>
FASTML_INLINE void each_window(Pooling shape, Body body) {
  for (Index y = 0; y < shape.out_height; ++y) {
    for (Index x = 0; x < shape.out_width; ++x) {
      const Index corner = (y * shape.width + x) * shape.stride;
      const auto window = [&](auto visit) {
        for (Index i = 0; i < shape.window_height; ++i) {
          for (Index j = 0; j < shape.window_width; ++j) {
            visit((corner + i * shape.width + j) * shape.channels);
          }
        }
      };
      const Index out = (y * shape.out_width + x) * shape.channels;
      each_vector<T>(shape.channels, [&](auto lanes) { body(lanes, window, out); });
    }
  }
}

template <class T>
void max_pool(const Pooling& shape, const T* image, T* pooled) {
  each_window<T>(shape, [&](auto lanes, auto window, Index out) {
    Vec<T> largest = broadcast(-kInfinity<T>);
    window([&](Index in) { largest = max(largest, lanes(image + in)); });
    lanes.put(pooled + out, largest);
  });
}

template <class T>
void max_pool_backward(const Pooling& shape, const T* image, const T* pooled, const T* delta,
                       T* image_delta) {
  each_window<T>(shape, [&](auto lanes, auto window, Index out) {
    const Vec<T> largest = lanes(pooled + out);
    // Of tied pixels, the first takes the whole delta.
    Vec<T> unclaimed = lanes(delta + out);
    window([&](Index in) {
      const Vec<T> claimed = lanes(image + in) == largest ? unclaimed : Vec<T>{};
      lanes.put(image_delta + in, lanes(image_delta + in) + claimed);
      unclaimed -= claimed;
    });
  });
}

template <class T>
void average_pool(const Pooling& shape, const T* image, T* pooled) {
  const T share = T{1} / static_cast<T>(shape.window_height * shape.window_width);
  each_window<T>(shape, [&](auto lanes, auto window, Index out) {
    Vec<T> sum{};
    window([&](Index in) { sum += lanes(image + in); });
    lanes.put(pooled + out, sum * share);
  });
}

template <class T>
void average_pool_backward(const Pooling& shape, const T* delta, T* image_delta) {
  const T share = T{1} / static_cast<T>(shape.window_height * shape.window_width);
  each_window<T>(shape, [&](auto lanes, auto window, Index out) {
    const Vec<T> part = lanes(delta + out) * share;
    window([&](Index in) { lanes.put(image_delta + in, lanes(image_delta + in) + part); });
  });
}

// Hochreiter and Schmidhuber 1997, with the forget gate of Gers, Schmidhuber and Cummins 2000.
template <class T>
void lstm(const T* sums, T* cell, T* hidden, T* memory, Index units) {
  each_vector<T>(units, [&](auto lanes) {
    const Vec<T> input = sigmoid(lanes(sums)), forget = sigmoid(lanes(sums + units));
    const Vec<T> candidate = tanh(lanes(sums + 2 * units));
    const Vec<T> output = sigmoid(lanes(sums + 3 * units));
    const Vec<T> previous = lanes(cell), next = forget * previous + input * candidate;
    const Vec<T> squashed = tanh(next);
    lanes.put(cell, next);
    lanes.put(hidden, output * squashed);
    const Vec<T> kept[kLstmMemory] = {input, forget, candidate, output, previous, squashed};
    for (Index i = 0; i < kLstmMemory; ++i) lanes.put(memory + i * units, kept[i]);
  });
}

template <class T>
void lstm_backward(const T* memory, const T* hidden_delta, T* cell_delta, T* sum_deltas,
                   Index units) {
  each_vector<T>(units, [&](auto lanes) {
    const Vec<T> input = lanes(memory), forget = lanes(memory + units);
    const Vec<T> candidate = lanes(memory + 2 * units), output = lanes(memory + 3 * units);
    const Vec<T> previous = lanes(memory + 4 * units), squashed = lanes(memory + 5 * units);
    const Vec<T> hidden = lanes(hidden_delta);
    const Vec<T> cell = lanes(cell_delta) + hidden * output * (T{1} - squashed * squashed);
    lanes.put(sum_deltas, cell * candidate * input * (T{1} - input));
    lanes.put(sum_deltas + units, cell * previous * forget * (T{1} - forget));
    lanes.put(sum_deltas + 2 * units, cell * input * (T{1} - candidate * candidate));
    lanes.put(sum_deltas + 3 * units, hidden * squashed * output * (T{1} - output));
    lanes.put(cell_delta, cell * forget);
  });
}

// Adds change(lanes, full gradient) to the weights.
template <class T, class Change>
FASTML_INLINE T descend(const Step<T>& step, const T* gradient, T* weights, Index count,
                        Change change) {
  Vec<T> squares{};
  each_vector<T>(count, [&](auto lanes) {
    const Vec<T> weight = lanes(weights);
    squares += weight * weight;
    const Vec<T> slope = lanes(gradient) * step.gradient_scale + weight * step.decay;
    lanes.put(weights, weight + change(lanes, slope));
  });
  return reduce_sum(squares);
}

template <class T>
T sgd(const Step<T>& settings, const T* gradient, T* weights, T* velocities, T*, Index count) {
  const Step<T> step = settings;
  return descend(step, gradient, weights, count, [&](auto lanes, Vec<T> slope) {
    const Vec<T> velocity = step.momentum * lanes(velocities) - step.rate * slope;
    lanes.put(velocities, velocity);
    return step.nesterov ? step.momentum * velocity - step.rate * slope : velocity;
  });
}

// mean / (sqrt(square) + epsilon), to a few units in the last place.
template <class V>
FASTML_INLINE V over_root(V mean, V square, LaneOf<V> epsilon) {
#if defined(__AVX512F__)
  // Estimates and a Newton step each take a third of the time of the divider.
  if constexpr (std::is_same_v<V, Vec<float>>) {
    const V guess = _mm512_maskz_rsqrt14_ps(0xffff, max(square, broadcast(__FLT_MIN__)));
    const V root = square * guess;
    const V divisor = root * (1.5f - 0.5f * root * guess) + epsilon;
    const V inverse = _mm512_maskz_rcp14_ps(0xffff, divisor);
    return square == kInfinity<float> ? V{} : mean * inverse * (2 - divisor * inverse);
  }
#endif
  return mean / (sqrt(square) + epsilon);
}

// Kingma and Ba 2015. The caller folds the bias corrections into the rate.
template <class T>
T adam(const Step<T>& settings, const T* gradient, T* weights, T* means, T* squares, Index count) {
  const Step<T> step = settings;
  return descend(step, gradient, weights, count, [&](auto lanes, Vec<T> slope) {
    const Vec<T> mean = step.momentum * lanes(means) + (1 - step.momentum) * slope;
    const Vec<T> square =
        step.second_momentum * lanes(squares) + (1 - step.second_momentum) * slope * slope;
    lanes.put(means, mean);
    lanes.put(squares, square);
    return -step.rate * over_root(mean, square, step.epsilon);
  });
}

template <class T>
constexpr Loops<T> kLoops{
    .copy_rows = copy_rows<T>,
    .add_rows = add_rows<T>,
    .sum_rows = sum_rows<T>,
    .pack_rows = pack_rows<T>,
    .pack_transposed = pack_transposed<T>,
    .add_scaled = add_scaled<T>,
    .add_sparse_product = add_sparse_product<T>,
    .activate = activate<T>,
    .activate_backward = activate_backward<T>,
    .max_pool = max_pool<T>,
    .max_pool_backward = max_pool_backward<T>,
    .average_pool = average_pool<T>,
    .average_pool_backward = average_pool_backward<T>,
    .lstm = lstm<T>,
    .lstm_backward = lstm_backward<T>,
    .sgd = sgd<T>,
    .adam = adam<T>,
};

}  // namespace

constinit const LoopTable LoopTable::FASTML_SIMD_LEVEL{{kLoops<float>, kLoops<double>}};

}  // namespace fastml::network
