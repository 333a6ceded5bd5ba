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

// Calls body.template operator()<width>(first) for strips that cover `count` columns, for as long
// as it returns true.
template <int width = 16, class Body>
FASTML_INLINE bool for_strips(Index count, const Body& body, Index first = 0) {
  for (; first + width <= count; first += width) {
    if (!body.template operator()<width>(first)) return false;
  }
  if constexpr (width > 1) return for_strips<width / 2>(count, body, first);
  return true;
}

Index count_falls(const std::int32_t* columns, Index count) {
  Index falls = 0;
  for (Index first = 1; first < count; first += INT32_MAX) {
    // A count as narrow as the columns fills the vectors.
    std::int32_t some = 0;
    for (Index at = first, end = min<Index>(count, first + INT32_MAX); at < end; ++at) {
      some += columns[at - 1] >= columns[at];
    }
    falls += some;
  }
  return falls;
}

void rank(const std::int32_t* columns, Index count, std::int32_t* ranks) {
  for (Index first = 0; first < count; first += kLanes<std::int32_t>) {
    const auto own = load(columns + first);
    Vec<std::int32_t> below = {};
    for (Index at = 0; at < count; ++at) below -= broadcast(columns[at]) < own;
    store(ranks + first, below);
  }
}

// Each row has one running sum, so that a stored zero changes no bit. Rows go side by side, as far
// as the shortest, to hide the latency of their additions.
template <int together, int width, class T, class F>
FASTML_INLINE bool times_rows(const Entries<T> x, Index first, const Factors<F> factors,
                              double* out) {
  const Index* starts = x.row_starts + first;
  Strip<width> sums[together];
  const auto add = [&](int i, Index at) {
    const std::uint32_t column = x.columns[at];
    if (column >= x.cols) [[unlikely]]
      return false;
    sums[i].add(x.values[at], factors.data + column * factors.row_stride, factors.col_stride);
    return true;
  };
  Index shortest = starts[1] - starts[0];
  for (int i = 1; i < together; ++i) shortest = min(shortest, starts[i + 1] - starts[i]);
  for (Index k = 0; k < shortest; ++k) {
#pragma GCC unroll 4
    for (int i = 0; i < together; ++i) {
      if (!add(i, starts[i] + k)) return false;
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < together; ++i) {
    for (Index at = starts[i] + shortest; at < starts[i + 1]; ++at) {
      if (!add(i, at)) return false;
    }
#pragma GCC unroll 8
    for (int k = 0; k < sums[i].kParts; ++k) {
      const auto sum = sums[i].parts[k];
      __builtin_memcpy(out + (first + i) * factors.cols + k * sums[i].kPart, &sum, sizeof sum);
    }
  }
  return true;
}

template <int width, class T, class F>
FASTML_INLINE bool times_strip(const Entries<T> x, const Factors<F> factors, double* out) {
  constexpr int kTogether = Strip<width>::kParts == 1 ? 4 : 1;
  Index i = 0;
  for (; i + kTogether <= x.rows; i += kTogether) {
    if (!times_rows<kTogether, width>(x, i, factors, out)) return false;
  }
  for (; i < x.rows; ++i) {
    if (!times_rows<1, width>(x, i, factors, out)) return false;
  }
  return true;
}

template <class T, class F>
bool times(const Entries<T>& x, const Factors<F>& factors, double* out) {
  const Index cols = factors.cols, row_stride = factors.row_stride, col_stride = factors.col_stride;
  return for_strips(cols, [&]<int width>(Index first) {
    // One of the strides is 1, and a constant spares each entry a multiplication.
    const F* strip = factors.data + first * col_stride;
    return row_stride == 1 ? times_strip<width, T, F>(x, {strip, cols, 1, col_stride}, out + first)
                           : times_strip<width, T, F>(x, {strip, cols, row_stride, 1}, out + first);
  });
}

template <int width, class T>
FASTML_INLINE bool add_strip(const Entries<T> x, const double* factors, Index count, double* sums) {
  for (Index i = 0; i < x.rows; ++i, factors += count) {
    Strip<width> row;
    row.add(1, factors, 1);
#pragma GCC unroll 2
    for (Index at = x.row_starts[i], end = x.row_starts[i + 1]; at < end; ++at) {
      const std::uint32_t column = x.columns[at];
      if (column >= x.cols) [[unlikely]]
        return false;
      double* to = sums + column * count;
      const double value = x.values[at];
#pragma GCC unroll 8
      for (int k = 0; k < row.kParts; ++k) {
        const auto sum = row.read(to + k * row.kPart, 1) + value * row.parts[k];
        __builtin_memcpy(to + k * row.kPart, &sum, sizeof sum);
      }
    }
  }
  return true;
}

template <class T>
bool add_transposed(const Entries<T>& x, const double* factors, Index count, double* sums) {
  // A constant spares each entry a multiplication.
  if (count == 1) return add_strip<1>(x, factors, 1, sums);
  return for_strips(count, [&]<int width>(Index first) {
    return add_strip<width>(x, factors + first, count, sums + first);
  });
}

template <class T>
constexpr EntryRoutines<T> kRoutines{times<T, double>, times<T, float>, add_transposed<T>};

}  // namespace

constinit const EntryTable EntryTable::FASTML_SIMD_LEVEL{
    {kRoutines<float>, kRoutines<double>}, sparse::count_falls, sparse::rank};

}  // namespace fastml::sparse
