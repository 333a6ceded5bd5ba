#include "simd/row_math.hpp"

#include "simd/elementary.hpp"

namespace fastml::simd {
namespace {

constexpr int kWide = kLanes<double>;
// Independent sums that hide the latency of an addition.
constexpr int kChains = 4;

template <class T>
bool all_finite(const T* values, Index count) {
  // x - x is 0 for a finite x, and NaN otherwise.
  MaskOf<Vec<T>> bits{};
  const auto inspect = [&](Vec<T> x) { bits |= (MaskOf<Vec<T>>)(x - x); };
  Index i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) inspect(load(values + i));
  inspect(load_first(values + i, count - i));
  return reduce(bits, [](auto a, auto b) { return a | b; }) == 0;
}

template <class T, class U, class Term>
FASTML_INLINE double sum_terms(const T* a, const U* b, Index count, Term term) {
  Vec<double> sums[kChains] = {};
  Index i = 0;
  for (; i + kChains * kWide <= count; i += kChains * kWide) {
    for (int chain = 0; chain < kChains; ++chain) {
      const Index at = i + chain * kWide;
      sums[chain] += term(load_as<double>(a + at), load_as<double>(b + at));
    }
  }
  for (; i + kWide <= count; i += kWide) {
    sums[0] += term(load_as<double>(a + i), load_as<double>(b + i));
  }
  double sum = reduce_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < count; ++i) sum += term(double{a[i]}, double{b[i]});
  return sum;
}

template <class T, class U>
double dot(const T* a, const U* b, Index count) {
  return sum_terms(a, b, count, [](auto x, auto y) { return x * y; });
}

template <class T>
double sum_of_sizes(const T* values, Index count) {
  return sum_terms(values, values, count, [](auto x, auto) { return max(x, -x); });
}

template <class T>
double squared_distance(const T* a, const T* b, Index count) {
  return sum_terms(a, b, count, [](auto x, auto y) { return (x - y) * (x - y); });
}

template <class T>
void add_scaled(double* sum, double weight, const T* row, Index count) {
  Index i = 0;
  for (; i + kWide <= count; i += kWide) {
    store(sum + i, load(sum + i) + weight * load_as<double>(row + i));
  }
  for (; i < count; ++i) sum[i] += weight * row[i];
}

template <class T>
void exp_in_place(T* values, Index count) {
  transform(values, count, [](Vec<T> x) { return exp(x); });
}

template <class T>
constexpr RowMath<T> kRoutines{all_finite<T>,       dot<T, T>,     dot<T, double>, sum_of_sizes<T>,
                               squared_distance<T>, add_scaled<T>, exp_in_place<T>};

}  // namespace

constinit const RowMathTable RowMathTable::FASTML_SIMD_LEVEL{{kRoutines<float>, kRoutines<double>}};

}  // namespace fastml::simd
