#include "linear/large_cholesky.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "base/parallel.hpp"
#include "simd/tile.hpp"

namespace fastml::linear {
namespace {

// The matrix is cut into square tiles, and a tile's rows are solved in strips.
constexpr Index kTile = 96;
constexpr Index kStrip = simd::kTileRows;
// An odd number of cache lines spreads a packed tile's rows over all cache sets.
template <class T>
constexpr Index kStride = kTile + kCacheLine / sizeof(T);

// out += left' right, for `depth` rows of two packed tiles.
template <class T>
void add_products(const T* left, const T* right, Index depth, MatrixView<T> out) {
  const auto& tile = simd::routines<simd::TileTable, T>();
  tile.dot({out.rows, out.cols, depth, left, 1, kStride<T>, right, tile.panel_width, kStride<T>,
            out.data, out.stride, true});
}

// Turns a tile into its rows of U, in place and in `packed`, with their negatives in `negated`.
// `pivots` is the negated tile on the diagonal, which may be this one.
template <class T>
bool solve_tile(MatrixView<T> tile, const T* pivots, T* packed, T* negated) {
  const bool is_diagonal = pivots == negated;
  for (Index i = 0; i < tile.rows; ++i) {
    const Index strip = i - i % kStrip;
    if (i == strip)
      add_products(pivots + i, packed, i, tile.row_range({i, std::min(i + kStrip, tile.rows)}));
    T* __restrict row = tile.row(i);
    for (Index k = strip; k < i; ++k) {
      const T factor = pivots[k * kStride<T> + i];
      for (Index j = 0; j < tile.cols; ++j) row[j] += factor * packed[k * kStride<T> + j];
    }
    if (is_diagonal && !(row[i] > 0)) return false;
    if (is_diagonal) std::fill_n(row, i, T{0});
    const T inverse = is_diagonal ? 1 / std::sqrt(row[i]) : -1 / pivots[i * kStride<T> + i];
    for (Index j = 0; j < tile.cols; ++j) row[j] *= inverse;
    std::copy_n(row, tile.cols, packed + i * kStride<T>);
    for (Index j = 0; j < tile.cols; ++j) negated[i * kStride<T> + j] = -row[j];
  }
  return true;
}

}  // namespace

template <class T>
double factorise_scaled(MatrixView<const double> matrix, std::span<const double> scales,
                        double diagonal, MatrixView<T> upper) {
  const Index size = upper.rows, count = ceil_div(size, kTile);
  std::vector<double> norms(size);
  parallel_blocks(size, kStrip, threads_for(4.0 * size * size), [&](Range range, int) {
    std::vector<double> row(size);
    for (Index i = range.begin; i < range.end; ++i) {
      for (Index j = 0; j < size; ++j) row[j] = matrix(i, j) * scales[j] * scales[i];
      row[i] = diagonal;
      std::fill_n(upper.row(i), i, T{0});
      std::copy(row.begin() + i, row.end(), upper.row(i) + i);
      for (double& value : row) value = std::abs(value);
      norms[i] = std::reduce(row.begin(), row.end());
    }
  });

  const auto span_of = [&](Index at) {
    return Range{at * kTile, std::min(size, (at + 1) * kTile)};
  };
  const auto tile = [&](Index i, Index j) {
    return upper.row_range(span_of(i)).col_range(span_of(j));
  };
  const Index area = std::min(size, kTile) * kStride<T>;
  Buffer<T> packed(count * area, T{0}), negated(count * area, T{0});
  for (Index k = 0; k < count; ++k) {
    const auto solve = [&](Index j) {
      return solve_tile(tile(k, j), &negated[k * area], &packed[j * area], &negated[j * area]);
    };
    if (!solve(k)) return std::numeric_limits<double>::quiet_NaN();
    const Index rest = count - k - 1;
    const int threads = threads_for(0.1 * rest * rest * kTile * kTile * kTile);
    parallel_for(rest, threads, [&](Index item, int) { solve(k + 1 + item); });
    parallel_for(rest * rest, threads, [&](Index item, int) {
      const Index i = k + 1 + item / rest, j = k + 1 + item % rest;
      if (i <= j) add_products(&negated[i * area], &packed[j * area], kTile, tile(i, j));
    });
  }
  return size > 0 ? std::ranges::max(norms) : 0;
}

template double factorise_scaled(MatrixView<const double>, std::span<const double>, double,
                                 MatrixView<float>);
template double factorise_scaled(MatrixView<const double>, std::span<const double>, double,
                                 MatrixView<double>);

}  // namespace fastml::linear
