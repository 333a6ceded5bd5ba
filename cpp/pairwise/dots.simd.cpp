// A row's sum has a part for each lane of a vector, over the columns that fill whole vectors. The
// parts are added pairwise, and then the other columns one by one.
#include "pairwise/dots.hpp"

#include "simd/vector.hpp"

namespace fastml::pairwise {
namespace {

using namespace simd;

// Rows taken together are separate streams from memory.
constexpr int kGroup = 4;
// In Fortran order, so many rows have their parts in the first-level cache.
constexpr Index kRun = 512;

// Spelt out, since a compiler may fuse a product in one loop and not in another.
template <class V>
FASTML_INLINE V add_product(V sum, V value, V factor) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  if constexpr (std::is_same_v<V, float>) return __builtin_fmaf(value, factor, sum);
  if constexpr (std::is_same_v<V, double>) return __builtin_fma(value, factor, sum);
#endif
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm512_fmadd_ps(value, factor, sum);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm512_fmadd_pd(value, factor, sum);
#elif defined(__FMA__)
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm256_fmadd_ps(value, factor, sum);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm256_fmadd_pd(value, factor, sum);
#endif
  return sum + value * factor;
}

template <bool centred, class T, class Out>
FASTML_INLINE Out add_cell(const Dots<T, Out>& dots, Out sum, Out value, Index j) {
  return add_product(sum, centred ? value - dots.centre[j] : value, dots.direction[j]);
}

template <bool centred, int rows, class T, class Out>
FASTML_INLINE void dot_rows(const Dots<T, Out>& dots, Index first) {
  const T* x = dots.x + first * dots.stride;
  const Index whole = dots.cols / kLanes<Out> * kLanes<Out>;
  Out sums[rows] = {};
  if (whole > 0) {
    Vec<Out> parts[rows] = {};
    for (Index j = 0; j < whole; j += kLanes<Out>) {
      const Vec<Out> factors = load(dots.direction + j);
      __builtin_prefetch(x + rows * (2 * dots.stride + j));
      __builtin_prefetch(x + rows * (2 * dots.stride + j) + 64 / sizeof(T));
      for (int i = 0; i < rows; ++i) {
        Vec<Out> values = load_as<Out>(x + i * dots.stride + j);
        if (centred) values -= load(dots.centre + j);
        parts[i] = add_product(parts[i], values, factors);
      }
    }
    for (int i = 0; i < rows; ++i) sums[i] = reduce_sum(parts[i]);
  }
  for (Index j = whole; j < dots.cols; ++j) {
    for (int i = 0; i < rows; ++i) {
      sums[i] = add_cell<centred, T, Out>(dots, sums[i], x[i * dots.stride + j], j);
    }
  }
  for (int i = 0; i < rows; ++i) dots.out[first + i] = sums[i];
}

template <bool centred, class T, class Out>
void by_rows(const Dots<T, Out> dots) {
  Index i = 0;
  for (; i + kGroup <= dots.rows; i += kGroup) dot_rows<centred, kGroup>(dots, i);
  for (; i < dots.rows; ++i) dot_rows<centred, 1>(dots, i);
}

// Adds `count` columns, `step` apart, to the sums of a run of rows.
template <bool centred, int count, class T, class Out>
FASTML_INLINE void add_columns(const Dots<T, Out>& run, Index first, Index step,
                               Out* __restrict sums) {
  for (Index i = 0; i < run.rows; ++i) {
    Out sum = sums[i];
    for (int k = 0; k < count; ++k) {
      const Index j = first + k * step;
      sum = add_cell<centred, T, Out>(run, sum, run.x[j * run.stride + i], j);
    }
    sums[i] = sum;
  }
}

template <bool centred, class T, class Out>
void add_every(const Dots<T, Out> run, Index j, Index end, Index step, Out* sums) {
  for (; j + (kGroup - 1) * step < end; j += kGroup * step) {
    add_columns<centred, kGroup>(run, j, step, sums);
  }
  for (; j < end; j += step) add_columns<centred, 1>(run, j, step, sums);
}

template <bool centred, class T, class Out>
void by_columns(const Dots<T, Out> dots) {
  constexpr int kParts = kLanes<Out>;
  const Index whole = dots.cols / kParts * kParts;
  for (Index first = 0; first < dots.rows; first += kRun) {
    Dots<T, Out> run = dots;
    run.x += first;
    run.rows = min(kRun, dots.rows - first);
    Out parts[kParts][kRun];
    for (int lane = 0; lane < (whole > 0 ? kParts : 1); ++lane) {
      for (Index i = 0; i < run.rows; ++i) parts[lane][i] = 0;
      add_every<centred>(run, lane, whole, kParts, parts[lane]);
    }
    for (int half = kParts / 2; whole > 0 && half > 0; half /= 2) {
      for (int lane = 0; lane < half; ++lane) {
        for (Index i = 0; i < run.rows; ++i) parts[lane][i] += parts[lane + half][i];
      }
    }
    add_every<centred>(run, whole, dots.cols, 1, parts[0]);
    __builtin_memcpy(dots.out + first, parts[0], run.rows * sizeof(Out));
  }
}

template <class T, class Out>
constexpr DotRoutines<T, Out> kRoutines{
    [](const Dots<T, Out>& dots) { dots.centre ? by_rows<true>(dots) : by_rows<false>(dots); },
    [](const Dots<T, Out>& dots) {
      dots.centre ? by_columns<true>(dots) : by_columns<false>(dots);
    }};

}  // namespace

constinit const DotTable DotTable::FASTML_SIMD_LEVEL{
    kRoutines<float, float>, kRoutines<float, double>, kRoutines<double, double>};

}  // namespace fastml::pairwise
