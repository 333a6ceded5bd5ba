#include "loss/batch.hpp"

#include <utility>

#include "loss/pointwise.hpp"

namespace fastml::loss {
namespace {

using V = simd::Vec<double>;
constexpr int kWide = simd::kLanes<double>;

template <class Function>
double sum_terms(Function function, const Batch batch) {
  V total{};
  const auto add_rows = [&](auto load, auto store, auto... known) __attribute__((always_inline)) {
    const V weights = load(batch.weights);
    const Terms<V> terms = function(load(batch.scores), load(batch.targets), known...);
    // A row of weight 0 is absent, even if its loss is infinite.
    const auto weighted = [&](V term) { return weights == 0 ? V{} : weights * term; };
    total += weighted(terms.value);
    store(batch.hessians, weighted(terms.hessian));
    store(batch.gradients, weighted(terms.gradient));
  };
  const auto add_vector = [&](Index at, auto... known) __attribute__((always_inline)) {
    add_rows([=](const double* from) { return simd::load(from + at); },
             [=](double* to, V values) { simd::store(to + at, values); }, known...);
  };
  Index i = 0;
  if constexpr (std::is_same_v<Function, LogLoss>) {
    // Exponentials taken in step hide each other's latency.
    constexpr int kVectors = 4;
    for (; i + kVectors * kWide <= batch.count; i += kVectors * kWide) {
      V odds[kVectors];
      for (int at = 0; at < kVectors; ++at)
        odds[at] = -abs(simd::load(batch.scores + i + at * kWide));
      simd::exp_each(odds);
      for (int at = 0; at < kVectors; ++at) add_vector(i + at * kWide, odds[at]);
    }
  }
  for (; i + kWide <= batch.count; i += kWide) add_vector(i);
  if (const Index rest = batch.count - i) {
    add_rows([=](const double* from) { return simd::load_first(from + i, rest); },
             [=](double* to, V values) { simd::store_first(to + i, rest, values); });
  }
  return simd::reduce_sum(total);
}

double evaluate_batch(Loss loss, const Batch& batch) {
  return with_pointwise(loss, [&](auto function) { return sum_terms(function, batch); });
}

// log(1 + x) for x >= 0.
V log1p(V x) {
  using Bits = simd::Vec<std::uint64_t>;
  const Bits bits = (Bits)(1 + x), one = (Bits)constant<V>(1);
  const V fraction = (V)((bits << 12 >> 12) | one) - 1;
  const V exponent = (V)(bits >> 52 | (Bits)constant<V>(0x1p52)) - (0x1p52 + 1023);
  const auto is_large = x >= 1;
  return log1p_of_fraction(is_large ? fraction : x) +
         (is_large ? exponent * 0.6931471805599453 : V{});
}

template <int... lane>
double softmax_lanes(const SoftmaxBatch batch, std::integer_sequence<int, lane...>) {
  const Index classes = batch.classes;
  const auto kept = [&](Index k) { return batch.scratch + k * kWide; };
  V total{};
  for (Index first = 0; first < batch.count; first += kWide) {
    // Lanes past the end repeat the last row, and write the same values to it.
    const Index rows[] = {simd::min<Index>(first + lane, batch.count - 1)...};
    double* const scores[] = {batch.scores + rows[lane] * batch.score_stride...};
    double* const probabilities[] = {batch.probabilities + rows[lane] * classes...};
    const V weights{batch.weights[rows[lane]]...};
    const V targets{static_cast<double>(batch.targets[rows[lane]])...};
    V largest = constant<V>(-simd::kInfinity<double>),
      target_score{scores[lane][batch.targets[rows[lane]]]...};
    for (Index k = 0; k < classes; ++k) {
      const V score{scores[lane][k]...};
      simd::store(kept(k), score);
      largest = simd::max(score, largest);
    }
    V own{}, others{}, index{};
    const auto add_odds = [&]<int count>(Index k) {
      V odds[count];
      for (int at = 0; at < count; ++at) odds[at] = simd::load(kept(k + at)) - largest;
      simd::exp_each(odds);
      for (int at = 0; at < count; ++at, index += 1) {
        simd::store(kept(k + at), odds[at]);
        own = index == targets ? odds[at] : own;
        others += index == targets ? V{} : odds[at];
      }
    };
    Index k = 0;
    for (; k + 3 <= classes; k += 3) add_odds.template operator()<3>(k);
    for (; k < classes; ++k) add_odds.template operator()<1>(k);
    const V share = 1 / (own + others), own_gradient = -weights * others * share;
    const V value = log1p(others - (1 - own)) + (largest - target_score);
    total += V{static_cast<double>(first + lane < batch.count)...} * weights == 0 ? V{}
                                                                                  : weights * value;
    for (k = 0; k < classes; ++k) {
      const V probability = simd::load(kept(k)) * share, gradient = weights * probability;
      ((probabilities[lane][k] = probability[lane], scores[lane][k] = gradient[lane]), ...);
    }
    ((scores[lane][batch.targets[rows[lane]]] = own_gradient[lane]), ...);
  }
  return simd::reduce_sum(total);
}

double softmax_batch(const SoftmaxBatch& batch) {
  return softmax_lanes(batch, std::make_integer_sequence<int, kWide>{});
}

}  // namespace

constinit const BatchTable BatchTable::FASTML_SIMD_LEVEL{evaluate_batch, softmax_batch};

}  // namespace fastml::loss
