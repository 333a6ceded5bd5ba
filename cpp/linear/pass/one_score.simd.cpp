#include "linear/pass/one_score.hpp"

#include <utility>

#include "simd/vector.hpp"

namespace fastml::linear {
namespace {

using namespace simd;

// Rows taken together share the loads of the centre, and are separate streams from memory.
constexpr int kGroup = 4;

// Each half of a pass fetches half of the next block, two vectors for each that a group reads:
// from two long rows, or one after the other from short ones.
template <class T>
struct Fetcher {
  template <class P>
  FASTML_INLINE Fetcher(const CentredBlock<T, P>& block, int half)
      : at(block.data + block.ahead + half * (block.rows / 2) * block.stride),
        second(block.rows > kGroup ? kLanes<P> : block.stride),
        step(block.rows > kGroup ? 2 * kLanes<P> : kLanes<P>) {}

  FASTML_INLINE void operator()() {
    __builtin_prefetch(at, 0, 2);
    __builtin_prefetch(at + second, 0, 2);
    at += step;
  }

  const T* at;
  Index second, step;
};

// Calls body(first row, rows as a constant, load). A row's last vector runs on into the next row
// wherever there is one, so that narrow rows need no scalar code.
template <class T, class P, class Body>
FASTML_INLINE void for_groups(const CentredBlock<T, P>& block, const Body& body) {
  const auto whole = [&](Index i, Index j) {
    return load_as<P>(block.data + i * block.stride + j) - load(block.centre + j);
  };
  const auto bounded = [&](Index i, Index j) {
    if (i * block.stride + j + kLanes<P> <= (block.rows - 1) * block.stride + block.cols) {
      return whole(i, j);
    }
    Vec<P> values{};
    for (int lane = 0; lane < kLanes<P> && j + lane < block.cols; ++lane) {
      values[lane] = static_cast<P>(block.data[i * block.stride + j + lane]);
    }
    return values - load(block.centre + j);
  };
  const Index safe =
      block.rows - (block.has_slack ? 0 : (kLanes<P> - 1) / max<Index>(block.cols, 1) + 1);
  Index i = 0;
  for (; i + kGroup <= safe; i += kGroup) body(i, std::integral_constant<int, kGroup>{}, whole);
  for (; i < block.rows; ++i) body(i, std::integral_constant<int, 1>{}, bounded);
}

template <class T, class P>
void score(const CentredBlock<T, P>& given, const P* coefficients, double* scores) {
  const auto block = given;
  Fetcher<T> fetch(block, 0);
  for_groups(block, [&]<int rows>(Index first, std::integral_constant<int, rows>, auto entries) {
    Vec<P> sums[rows] = {};
    for (Index j = 0; j < block.cols; j += kLanes<P>) {
      fetch();
      const Vec<P> factors = load(coefficients + j);
      for (int i = 0; i < rows; ++i) sums[i] += entries(first + i, j) * factors;
    }
    for (int i = 0; i < rows; ++i) scores[first + i] = reduce_sum(sums[i]);
  });
}

template <bool with_squares, class T, class P>
void add_rows(const CentredBlock<T, P>& given, const double* multipliers, P* sums, P* squares) {
  const auto block = given;
  Fetcher<T> fetch(block, 1), fetch_first_half(block, 0);
  for_groups(block, [&]<int rows>(Index first, std::integral_constant<int, rows>, auto entries) {
    Vec<P> factors[rows];
    for (int i = 0; i < rows; ++i) factors[i] = broadcast(static_cast<P>(multipliers[first + i]));
    for (Index j = 0; j < block.cols; j += kLanes<P>) {
      fetch();
      if (with_squares) fetch_first_half();
      Vec<P> sum{}, square{};
      for (int i = 0; i < rows; ++i) {
        const Vec<P> values = entries(first + i, j);
        sum += factors[i] * values;
        if (with_squares) square += factors[i] * values * values;
      }
      store(sums + j, load(sums + j) + sum);
      if (with_squares) store(squares + j, load(squares + j) + square);
    }
  });
}

template <class T, class P>
void add(const CentredBlock<T, P>& block, const double* multipliers, P* sums) {
  add_rows<false, T, P>(block, multipliers, sums, nullptr);
}

template <class T, class P>
void copy(const CentredBlock<T, P>& given, P* out, Index out_stride) {
  const auto block = given;
  for_groups(block, [&]<int rows>(Index first, std::integral_constant<int, rows>, auto entries) {
    for (Index i = first; i < first + rows; ++i) {
      for (Index j = 0; j < block.cols; j += kLanes<P>)
        store(out + i * out_stride + j, entries(i, j));
      out[i * out_stride + block.cols] = 1;
    }
  });
}

template <class T, class P>
constexpr BlockRoutines<T, P> kRoutines{score<T, P>, add<T, P>, add_rows<true, T, P>, copy<T, P>};

}  // namespace

constinit const OneScoreTable OneScoreTable::FASTML_SIMD_LEVEL{
    kRoutines<float, float>, kRoutines<float, double>, kRoutines<double, double>};

}  // namespace fastml::linear
