#include "sparse/entries.hpp"

#include "simd/vector.hpp"

namespace fastml::sparse {
namespace {

using namespace simd;

// `width` neighbouring columns of a dense row, held in registers.
template <int width>
struct Strip {
  static constexpr int kPart = width < kLanes<double> ? width : kLanes<double>;
  static constexpr int kParts = width / kPart;
  using Part = std::conditional_t<width == 1, double, Vec<double, kPart>>;

  template <class F>
  FASTML_INLINE static Part read(const F* from, Index stride) {
    if constexpr (width == 1) {
      return *from;
    } else {
      Vec<F, kPart> part;
      if (stride == 1) {
        __builtin_memcpy(&part, from, sizeof part);
      } else {
        for (int lane = 0; lane < kPart; ++lane) part[lane] = from[lane * stride];
      }
      return __builtin_convertvector(part, Part);
    }
  }

  template <class F>
  FASTML_INLINE void add(double scale, const F* from, Index stride) {
#pragma GCC unroll 8
    for (int i = 0; i < kParts; ++i) parts[i] += scale * read(from + i * kPart * stride, stride);
  }

  Part parts[kParts] = {};
};

// Calls body.template operator()<width>(first) for strips that cover `count` columns.
template <int width = 16, class Body>
FASTML_INLINE void for_strips(Index count, const Body& body, Index first = 0) {
  for (; first + width <= count; first += width) body.template operator()<width>(first);
  if constexpr (width > 1) for_strips<width / 2>(count, body, first);
}

template <class T>
bool are_in_range(const Entries<T>& x, Index cols) {
  std::uint32_t largest = 0;
  const Index first = x.row_starts[0], last = x.row_starts[x.rows];
  for (Index at = first; at < last; ++at) largest = max<std::uint32_t>(largest, x.columns[at]);
  return first == last || largest < cols;
}

template <int width, bool contiguous, class T, class F>
void times_strip(const Entries<T> x, const Factors<F> factors, double* out) {
  const Index stride = contiguous ? 1 : factors.col_stride;
  for (Index i = 0; i < x.rows; ++i, out += factors.cols) {
    // One running sum, so that a stored zero changes no bit.
    Strip<width> sums;
    for (Index at = x.row_starts[i], end = x.row_starts[i + 1]; at < end; ++at) {
      sums.add(x.values[at], factors.data + x.columns[at] * factors.row_stride, stride);
    }
#pragma GCC unroll 8
    for (int k = 0; k < sums.kParts; ++k) {
      const auto sum = sums.parts[k];
      __builtin_memcpy(out + k * sums.kPart, &sum, sizeof sum);
    }
  }
}

template <class T, class F>
void times(const Entries<T>& x, const Factors<F>& factors, double* out) {
  for_strips(factors.cols, [&]<int width>(Index first) {
    Factors<F> strip = factors;
    strip.data += first * factors.col_stride;
    if (width == 1 || factors.col_stride == 1) {
      times_strip<width, true>(x, strip, out + first);
    } else if constexpr (width > 1) {
      times_strip<width, false>(x, strip, out + first);
    }
  });
}

template <int width, class T>
FASTML_INLINE void add_strip(const Entries<T> x, const double* factors, Index count, double* sums) {
  for (Index i = 0; i < x.rows; ++i, factors += count) {
    Strip<width> row;
    row.add(1, factors, 1);
#pragma GCC unroll 2
    for (Index at = x.row_starts[i], end = x.row_starts[i + 1]; at < end; ++at) {
      double* to = sums + x.columns[at] * count;
      const double value = x.values[at];
#pragma GCC unroll 8
      for (int k = 0; k < row.kParts; ++k) {
        const auto sum = row.read(to + k * row.kPart, 1) + value * row.parts[k];
        __builtin_memcpy(to + k * row.kPart, &sum, sizeof sum);
      }
    }
  }
}

template <class T>
void add_transposed(const Entries<T>& x, const double* factors, Index count, double* sums) {
  // A constant spares each entry a multiplication.
  if (count == 1) return add_strip<1>(x, factors, 1, sums);
  for_strips(count, [&]<int width>(Index first) {
    add_strip<width>(x, factors + first, count, sums + first);
  });
}

template <class T>
constexpr EntryRoutines<T> kRoutines{are_in_range<T>, times<T, double>, times<T, float>,
                                     add_transposed<T>};

}  // namespace

constinit const EntryTable EntryTable::FASTML_SIMD_LEVEL{{kRoutines<float>, kRoutines<double>}};

}  // namespace fastml::sparse
