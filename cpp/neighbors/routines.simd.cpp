#include "neighbors/routines.hpp"

#include "simd/elementary.hpp"

namespace fastml::simd {
namespace {

using Wide = Vec<double>;
constexpr int kWide = kLanes<double>;
// Independent sums that hide the latency of an addition.
constexpr int kChains = 4;

// The first `count` < kWide values as doubles, and then zeros.
template <class T>
FASTML_INLINE Wide load_tail(const T* from, Index count) {
#if defined(__AVX512F__)
  T padded[kLanes<T>];
  store(padded, load_first(from, count));
  return load_as<double>(padded);
#else
  // Unrolled, the lanes stay in registers. Through memory they would cost more than a short row.
  Wide values{};
#pragma GCC unroll 4
  for (int lane = 0; lane < kWide - 1; ++lane) values[lane] = lane < count ? from[lane] : 0;
  return values;
#endif
}

// Folds step(total, a, b) over the rows, which are padded with zeros, and joins the lanes.
template <class A, class T, class Step, class Join>
FASTML_INLINE double fold_rows(const A* a, const T* b, Index count, Step step, Join join) {
  Wide total{};
  Index i = 0;
  if (count >= kChains * kWide) {
    Wide chains[kChains] = {};
    for (; i + kChains * kWide <= count; i += kChains * kWide) {
      for (int chain = 0; chain < kChains; ++chain) {
        const Index at = i + chain * kWide;
        chains[chain] = step(chains[chain], load_as<double>(a + at), load_as<double>(b + at));
      }
    }
    total = join(join(chains[0], chains[1]), join(chains[2], chains[3]));
  }
  for (; i + kWide <= count; i += kWide)
    total = step(total, load_as<double>(a + i), load_as<double>(b + i));
  if (i < count) total = step(total, load_tail(a + i, count - i), load_tail(b + i, count - i));
  return reduce(total, join);
}

template <class A, class T, class Term>
FASTML_INLINE double sum_terms(const A* a, const T* b, Index count, Term term) {
  return fold_rows(
      a, b, count, [&](Wide sum, Wide x, Wide y) { return sum + term(x, y); },
      [](auto x, auto y) { return x + y; });
}

template <class T>
double squared_distance(const double* a, const T* b, Index count) {
  return sum_terms(a, b, count, [](Wide x, Wide y) { return (x - y) * (x - y); });
}

template <class T>
double manhattan(const double* a, const T* b, Index count) {
  return sum_terms(a, b, count, [](Wide x, Wide y) { return abs(x - y); });
}

template <class T>
double chebyshev(const double* a, const T* b, Index count) {
  return fold_rows(
      a, b, count, [](Wide largest, Wide x, Wide y) { return max(largest, abs(x - y)); },
      [](auto x, auto y) { return max(x, y); });
}

template <class T>
double canberra(const double* a, const T* b, Index count) {
  return sum_terms(a, b, count, [](Wide x, Wide y) {
    const Wide scale = abs(x) + abs(y) == kInfinity<double> ? broadcast(0.5) : broadcast(1.0);
    x *= scale, y *= scale;
    return x == y ? Wide{} : abs(x - y) / (abs(x) + abs(y));
  });
}

template <class A, class T>
double dot(const A* a, const T* b, Index count) {
  return sum_terms(a, b, count, [](Wide x, Wide y) { return x * y; });
}

template <class T>
double squares(const T* row, Index count) {
  return dot(row, row, count);
}

template <class T>
void sketch(const T* row, double row_scale, const double* centre, double scale, Index count,
            float* out) {
  const auto narrowed = [&](Wide x, Wide middle) {
    // In this order the clamp turns a NaN into a number too.
    const Wide floored = max((x * row_scale - middle) * scale, broadcast(-kSketchBound));
    return __builtin_convertvector(min(floored, broadcast(kSketchBound)), Vec<float, kWide>);
  };
  Index i = 0;
  for (; i + kWide <= count; i += kWide) {
    const auto values = narrowed(load_as<double>(row + i), load(centre + i));
    __builtin_memcpy(out + i, &values, sizeof values);
  }
  if (i == count) return;
  const auto values = narrowed(load_tail(row + i, count - i), load_tail(centre + i, count - i));
  Vec<float> padded{};
  __builtin_memcpy(&padded, &values, sizeof values);
  store_first(out + i, count - i, padded);
}

Index select(const float* values, const float* offsets, Index count, float limit,
             std::int32_t* selected) {
  constexpr int kVectors = kSelectStep / kLanes<float>;
  const Vec<float> limits = broadcast(limit);
  Index found = 0;
  for (Index first = 0; first < count; first += kSelectStep) {
    const auto sums = [&](int v) {
      const Index at = first + v * kLanes<float>;
      return load(values + at) + load(offsets + at);
    };
    std::uint64_t bits = 0;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      bits |= std::uint64_t{less_equal_bits(sums(v), limits)} << (v * kLanes<float>);
    }
    for (; bits; bits &= bits - 1) {
      const Index at = first + __builtin_ctzll(bits);
      if (at < count) selected[found++] = static_cast<std::int32_t>(at);
    }
  }
  return found;
}

void add_exponentials(double* values, const double* log_weights, Index count, bool root,
                      double factor, LogSum& sum) {
  constexpr double kNothing = -kInfinity<double>;
  if (root) transform(values, count, [](Wide x) { return sqrt(x); });
  const auto exponents = [&](Index i) {
    if (i + kWide <= count) return load(values + i) * factor + load(log_weights + i);
    return load_first(values + i, count - i) * factor +
           load_first(log_weights + i, count - i, kNothing);
  };
  Wide peaks = broadcast(sum.largest);
  for (Index i = 0; i < count; i += kWide) peaks = max(peaks, exponents(i));
  const double largest = reduce_max(peaks);
  if (largest == kNothing) return;

  Wide total{};
  for (Index i = 0; i < count; i += kWide) total += exp(exponents(i) - largest);
  sum = {largest, sum.scaled * __builtin_exp(sum.largest - largest) + reduce_sum(total)};
}

template <class T>
constexpr NeighborRoutines<T> kRoutines{
    squared_distance<T>, manhattan<T>, chebyshev<T>, canberra<T>,
    dot<double, T>,      squares<T>,   sketch<T>};

}  // namespace

constinit const NeighborTable NeighborTable::FASTML_SIMD_LEVEL{
    {kRoutines<float>, kRoutines<double>}, simd::select, simd::add_exponentials};

}  // namespace fastml::simd
