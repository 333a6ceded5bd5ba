#include "pairwise/stored_rows.hpp"

#include "simd/folds.hpp"
#include "simd/transpose.hpp"

namespace fastml::simd {
namespace {

// Calls body(k, count) for each vector of a row; `count` is a constant for all but a ragged last.
template <class T, class Body>
FASTML_INLINE void for_vectors(Index depth, const Body& body) {
  Index k = 0;
  for (; k + kLanes<T> <= depth; k += kLanes<T>) body(k, kLanes<T>);
  if (k < depth) body(k, depth - k);
}

// `count` values as T, and then zeros.
template <class T, class Stored>
FASTML_INLINE Vec<T> read(const Stored* from, Index count) {
  if (count == kLanes<T>) return load_as<T>(from);
  Stored padded[kLanes<Stored>];
  store(padded, load_first(from, count));
  return load_as<T>(padded);
}

template <class Stored, class T>
double centre_row(const Stored* row, const T* centre, T* out, Index depth) {
  Vec<T> squares{};
  for_vectors<T>(depth, [&](Index k, Index count) __attribute__((always_inline)) {
    const Vec<T> centred = read<T>(row + k, count) - read<T>(centre + k, count);
    count == kLanes<T> ? store(out + k, centred) : store_first(out + k, count, centred);
    squares += centred * centred;
  });
  return reduce_sum(squares);
}

// Each lane folds one row in order of column, as the microkernel does. So squares of the matrix are
// transposed in registers on their way.
template <class Fold, bool centred, class Stored, class T>
void fold_with_one(const RowsAndOne<Stored, T>& operands) {
  const RowsAndOne<Stored, T> p = operands;
  // Where a vector is short, a second one hides the latency of a step.
  constexpr int kSide = kLanes<T>, kVectors = kSide < 8 ? 2 : 1, kRows = kVectors * kSide;
  for (Index first = 0; first < p.count; first += kRows) {
    const Stored* rows[kRows];
    for (int i = 0; i < kRows; ++i) {
      rows[i] = p.matrix + p.indices[min(first + i, p.count - 1)] * p.stride;
    }
    Vec<T> sums[kVectors] = {}, squares[kRows] = {};
    for_vectors<T>(p.depth, [&](Index k, Index count) __attribute__((always_inline)) {
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        Vec<T> square[kSide];
#pragma GCC unroll 16
        for (int i = 0; i < kSide; ++i) {
          square[i] = read<T>(rows[v * kSide + i] + k, count);
          if (!centred) continue;
          square[i] -= read<T>(p.centre + k, count);
          squares[v * kSide + i] += square[i] * square[i];
        }
        transpose_square(square);
#pragma GCC unroll 16
        for (int j = 0; j < kSide; ++j) {
          if (j < count) sums[v] = Fold::step(sums[v], square[j], broadcast(p.one[k + j]));
        }
      }
    });
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      if (first + i >= p.count) break;
      p.out[first + i] = sums[i / kSide][i % kSide];
      if (centred) p.norms[first + i] = reduce_sum(squares[i]);
    }
  }
}

template <class Stored>
Index survey(const Stored* rows, Index stride, Index count, Index depth, double* centre) {
  using V = Vec<double>;
  const V one = broadcast(1.0), total = broadcast<double>(count);
  V differing{};
  for_vectors<double>(depth, [&](Index k, Index width) __attribute__((always_inline)) {
    const auto row = [&](Index i) { return read<double>(rows + i * stride + k, width); };
    // Boyer and Moore's majority vote
    V sum{}, leader{}, lead{}, others{};
    for (Index i = 0; centre && i < count; ++i) {
      const V values = row(i);
      sum += values;
      leader = lead == 0 ? values : leader;
      lead += values == leader ? one : -one;
    }
    for (Index i = 0; i < count; ++i) others += row(i) != leader ? one : V{};
    if (centre) {
      const auto mean = __builtin_convertvector(sum / total, Vec<Stored, kLanes<double>>);
      const auto has_majority = 2 * others <= total;
      store_first(centre + k, width, has_majority ? leader : __builtin_convertvector(mean, V));
      others = has_majority ? others : total;
    }
    differing += others;
  });
  return reduce_sum(differing);
}

template <class Stored, class T>
constexpr StoredRowRoutines<Stored, T> kRoutines{
    .centre_row = centre_row<Stored, T>,
    .folds = {fold_with_one<Dot, false>, fold_with_one<SquaredDistance, false>,
              fold_with_one<Manhattan, false>, fold_with_one<Chebyshev, false>},
    .centred_dot = fold_with_one<Dot, true>,
    .survey = survey<Stored>,
};

}  // namespace

constinit const StoredRowTable StoredRowTable::FASTML_SIMD_LEVEL{
    kRoutines<float, float>, kRoutines<float, double>, kRoutines<double, double>};

}  // namespace fastml::simd
