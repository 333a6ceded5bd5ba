#include "sparse/products.hpp"

#include <bit>

#include "base/errors.hpp"
#include "base/offsets.hpp"
#include "base/parallel.hpp"
#include "simd/row_math.hpp"

namespace fastml::sparse {
namespace {

// The entries of a block stay in cache from one strip of the factors to the next.
constexpr Index kBlockRows = 256;
// A part of a transposed product reads at least this many entries for each row that it merges.
constexpr Index kEntriesPerSum = 4;

template <class T>
Entries<T> entries_of(CsrView<T> x, Range rows) {
  return {x.values, x.columns, x.row_starts + rows.begin, rows.size(),
          static_cast<std::uint32_t>(x.cols)};
}

void require_in_range(bool are_in_range) {
  require(are_in_range, "A sparse matrix has column indices that are out of range.");
}

template <class T>
int threads_for_product(CsrView<T> x, Index count) {
  return threads_for((x.stored() + 8.0 * x.rows) * (2 + 0.25 * count));
}

}  // namespace

template <class T, class Out>
bool times(CsrView<T> x, Factors<Out> factors, std::span<const double> offsets,
           MatrixView<Out> out) {
  const auto& routines = simd::routines<EntryTable, T>();
  const int threads = threads_for_product(x, out.cols);
  PerWorker<Buffer<double>> buffers(threads, std::min(kBlockRows, x.rows) * out.cols);
  std::atomic<bool> is_finite = true;
  parallel_blocks(x.rows, kBlockRows, threads, [&](Range block, int worker) {
    const MatrixView<double> sums{buffers[worker].data(), block.size(), out.cols};
    if constexpr (std::is_same_v<Out, float>) {
      require_in_range(routines.times_float(entries_of(x, block), factors, sums.data));
    } else {
      require_in_range(routines.times(entries_of(x, block), factors, sums.data));
    }
    if (!store_with_offsets<double>(sums, offsets, out.row_range(block))) is_finite = false;
  });
  return is_finite;
}

template <class T>
Buffer<double> transposed_times(CsrView<T> x, MatrixView<const double> factors) {
  const auto add = simd::routines<EntryTable, T>().add_transposed;
  // A power of two shares out evenly.
  const auto parts = std::bit_floor<std::size_t>(
      std::clamp<Index>(x.stored() / (kEntriesPerSum * x.cols + 1), 1, kMaxSumParts));
  return parallel_sum(
      x.rows, kBlockRows / 4, threads_for_product(x, factors.cols),
      [&](Range part, int) {
        Buffer<double> sums(x.cols * factors.cols, 0.0);
        for (Index first = part.begin; first < part.end; first += kBlockRows) {
          check_cancelled();
          const Range block{first, std::min(part.end, first + kBlockRows)};
          require_in_range(
              add(entries_of(x, block), factors.row(first), factors.cols, sums.data()));
        }
        return sums;
      },
      [](Buffer<double>& left, const Buffer<double>& right) {
        simd::routines<simd::RowMathTable, double>().add_scaled(left.data(), 1, right.data(),
                                                                left.size());
      },
      parts);
}

#define FASTML_INSTANTIATE(T, Out) \
  template bool times(CsrView<T>, Factors<Out>, std::span<const double>, MatrixView<Out>);
FASTML_INSTANTIATE(float, float)
FASTML_INSTANTIATE(float, double)
FASTML_INSTANTIATE(double, double)
template Buffer<double> transposed_times(CsrView<float>, MatrixView<const double>);
template Buffer<double> transposed_times(CsrView<double>, MatrixView<const double>);

}  // namespace fastml::sparse
