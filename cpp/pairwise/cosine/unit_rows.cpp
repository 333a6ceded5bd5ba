#include "pairwise/cosine/unit_rows.hpp"

#include <cmath>

#include "base/parallel.hpp"
#include "simd/row_math.hpp"

namespace fastml::pairwise {
namespace {

constexpr Index kRowsPerItem = 128;

template <class T>
T largest_size(const T* values, Index count) {
  // Separate maxima let the compiler use vectors.
  constexpr Index kLanes = 16;
  T lanes[kLanes] = {}, largest = 0;
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma GCC unroll 1
    for (Index k = 0; k < kLanes; ++k) lanes[k] = std::max(lanes[k], std::abs(values[i + k]));
  }
  if (i > 0) largest = *std::max_element(lanes, lanes + kLanes);
  for (; i < count; ++i) largest = std::max(largest, std::abs(values[i]));
  return largest;
}

template <class T>
void divide(const T* values, Index count, T divisor, T* out) {
  for (Index i = 0; i < count; ++i) out[i] = values[i] / divisor;
}

}  // namespace

template <class T>
void unit_rows(const T* values, std::span<const Index> starts, T* out, bool* is_zero) {
  const auto dot = simd::routines<simd::RowMathTable, T>().dot;
  const int threads = threads_for(8.0 * starts.back());
  parallel_blocks(std::ssize(starts) - 1, kRowsPerItem, threads, [&](Range rows, int) {
    for (Index i = rows.begin; i < rows.end; ++i) {
      const Index count = starts[i + 1] - starts[i];
      T* unit = out + starts[i];
      // Dividing by the largest value first keeps the squares in range.
      const T largest = largest_size(values + starts[i], count);
      is_zero[i] = largest == 0;
      divide(values + starts[i], count, is_zero[i] ? 1 : largest, unit);
      if (!is_zero[i]) divide<T>(unit, count, std::sqrt(dot(unit, unit, count)), unit);
    }
  });
}

template void unit_rows(const float*, std::span<const Index>, float*, bool*);
template void unit_rows(const double*, std::span<const Index>, double*, bool*);

}  // namespace fastml::pairwise
