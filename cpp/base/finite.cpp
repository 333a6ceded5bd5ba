#include "base/finite.hpp"

#include <cmath>

#include "base/parallel.hpp"
#include "simd/row_math.hpp"

namespace fastml {
namespace {

// Small enough to be in cache still if it needs a second look.
constexpr Index kBlock = 1 << 15;

}  // namespace

template <class T>
NonFinite find_non_finite(std::span<const T> values) {
  const auto all_finite = simd::routines<simd::RowMathTable, T>().all_finite;
  const Index count = std::ssize(values);
  return parallel_sum(
      count, kBlock, threads_for(count),
      [&](Range range, int) {
        NonFinite found;
        if (all_finite(values.data() + range.begin, range.size())) return found;
        for (const T value : values.subspan(range.begin, range.size())) {
          found.nan |= std::isnan(value);
          found.infinity |= std::isinf(value);
        }
        return found;
      },
      [](NonFinite& left, const NonFinite& right) {
        left.nan |= right.nan;
        left.infinity |= right.infinity;
      });
}

template NonFinite find_non_finite(std::span<const float>);
template NonFinite find_non_finite(std::span<const double>);

}  // namespace fastml
