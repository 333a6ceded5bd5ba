#include "moments/products.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "base/parallel.hpp"
#include "base/prefetch.hpp"
#include "moments/pack.hpp"
#include "simd/row_math.hpp"
#include "simd/tile.hpp"

namespace fastml::moments {
namespace {

using simd::kSlabWidth;

// Their mean is within about an eighth of a standard deviation of the true one.
constexpr Index kSampleRows = 64;
// Up to this width each thread sums rows of its own. Beyond it, a matrix per thread would cost
// too much cache and memory, so threads share the rows and split the matrix.
constexpr Index kNarrowWidth = 4 * kSlabWidth;
// A panel of this many rows stays in the first-level cache.
constexpr Index kDepth = 128;
// Rows that threads pack together between two waits; they stay in the last-level cache.
constexpr Index kSharedRows = 4 * kDepth;
constexpr Index kRowsPerPackItem = 32;
constexpr Index kPrefetchRows = 4;
constexpr Index kPrefetchBytes = 1024;
constexpr Index kRunValues = 1 << 15;
// Enough rows that setting up and merging a part costs a few percent of summing it.
constexpr Index kPartRows = 16 * kDepth;

template <class T>
const T* dense_row(MatrixView<const T> x, Index i, std::vector<T>&) {
  return x.row(i);
}

template <class T>
const T* dense_row(CsrView<T> x, Index i, std::vector<T>& scratch) {
  scratch.assign(x.cols, T{0});
  const SparseRow<T> row = x.row(i);
  for (Index k = 0; k < row.size; ++k) scratch[row.columns[k]] = row.values[k];
  return scratch.data();
}

// The processor foresees only rows that lie one after the other.
template <class Rows>
void prefetch_row(const WeightedRows<Rows>& rows, Index i) {
  if constexpr (requires { rows.x.stride; }) {
    if (!rows.subset && rows.x.stride == rows.x.cols) return;
    prefetch(rows.x.row(i), std::min<Index>(rows.x.cols * sizeof(*rows.x.data), kPrefetchBytes));
  }
}

// A run of rows of sqrt(weight) * z, slab by slab.
template <class P>
class PackedRun {
 public:
  PackedRun(Index width, Index capacity)
      : width_(width),
        slabs_(ceil_div(width, kSlabWidth)),
        // An odd number of cache lines spreads the rows over all cache sets.
        stride_((ceil_div(std::min(width, kSlabWidth), kPerLine) | 1) * kPerLine),
        slab_stride_(capacity * stride_ + kPerLine),
        values_(slabs_ * slab_stride_, P{0}) {}

  template <class Rows>
  void pack(const WeightedRows<Rows>& rows, std::span<const Index> chosen, const double* shifts,
            int threads) {
    using T = typename Rows::Value;
    const auto pack_row = simd::packer<T, P>();
    const Index features = rows.x.cols;
    depth_ = std::ssize(chosen);
    parallel_blocks(depth_, kRowsPerPackItem, threads, [&](Range range, int) {
      std::vector<T> scratch;
      for (Index k = range.begin; k < range.end; ++k) {
        const Index i = chosen[k];
        if (k + kPrefetchRows < depth_) prefetch_row(rows, chosen[k + kPrefetchRows]);
        const double scale = std::sqrt(rows.weight(i));
        const double* shift = shifts + (rows.groups.empty() ? 0 : rows.groups[i] * rows.width());
        const T* row = dense_row(rows.x, i, scratch);
        pack_row(row, shift, scale, features, &at(k, 0), slab_stride_);
        for (Index j = 0; j < rows.y.cols; ++j) {
          at(k, features + j) = static_cast<P>(scale * (rows.y(i, j) - shift[features + j]));
        }
        at(k, width_ - 1) = static_cast<P>(scale);
      }
    });
  }

  // A run of the columns of x, less their centres.
  template <class T>
  void pack_columns(MatrixView<const T> x, Range columns, const double* centre, int threads) {
    depth_ = columns.size();
    parallel_blocks(x.rows, kPerLine, threads, [&](Range rows, int) {
      for (Index k = 0; k < depth_; ++k) {
        const Index j = columns.begin + k;
        P* packed = &at(k, rows.begin);
        for (Index i = 0; i < rows.size(); ++i)
          packed[i] = static_cast<P>(x(rows.begin + i, j) - centre[j]);
      }
    });
  }

  // Adds to the lower triangle of `sums`, and to some entries above it.
  // If the run is one panel deep, `upcoming` is drawn into the cache meanwhile.
  void add_products(MatrixView<double> sums, int threads, std::span<const std::byte> upcoming) {
    const auto add_scaled = simd::routines<simd::RowMathTable, P>().add_scaled;
    parallel_for(slabs_ * (slabs_ + 1) / 2, threads, [&](Index item, int) {
      const auto left = static_cast<Index>((std::sqrt(8.0 * item + 1) - 1) / 2);
      const Index right = item - left * (left + 1) / 2;
      const MatrixView<double> block{&sums(left * kSlabWidth, right * kSlabWidth), slab_width(left),
                                     slab_width(right), sums.stride};
      const auto wanted = upcoming.first(item == 0 ? upcoming.size() : 0);
      if constexpr (std::is_same_v<P, double>) {
        multiply(left, right, block, sums.stride - right * kSlabWidth, wanted);
      } else {
        alignas(kCacheLine) P values[kSlabWidth * kSlabWidth];
        const MatrixView<P> partial{values, block.rows, block.cols, round_up(block.cols, kPerLine)};
        std::fill_n(values, partial.rows * partial.stride, P{0});
        multiply(left, right, partial, partial.stride, wanted);
        for (Index i = 0; i < block.rows; ++i) {
          add_scaled(block.row(i), 1, partial.row(i), left == right ? i + 1 : block.cols);
        }
      }
    });
  }

  // sums += this run's columns against those of `narrow`, which is one slab wide and as deep. The
  // last row of `sums` gets the squares of `narrow`.
  void add_cross_products(PackedRun& narrow, MatrixView<P> sums) {
    const auto& tile = simd::routines<simd::TileTable, P>();
    for (Index slab = 0; slab < slabs_; ++slab) {
      tile.dot({slab_width(slab), round_up(narrow.width_, tile.lanes), depth_,
                &at(0, slab * kSlabWidth), 1, stride_, &narrow.at(0, 0), tile.panel_width,
                narrow.stride_, sums.row(slab * kSlabWidth), sums.stride, true});
    }
    P* squares = sums.row(width_);
    for (Index k = 0; k < depth_; ++k) {
      const P* row = &narrow.at(k, 0);
      for (Index j = 0; j < narrow.width_; ++j) squares[j] += row[j] * row[j];
    }
  }

 private:
  static constexpr Index kPerLine = kCacheLine / sizeof(P);

  P& at(Index k, Index j) {
    return values_[j / kSlabWidth * slab_stride_ + k * stride_ + j % kSlabWidth];
  }
  std::span<const std::byte> panel_bytes(Index slab, Index k) {
    return std::as_bytes(
        std::span(&at(k, slab * kSlabWidth), std::min(kDepth, depth_ - k) * stride_));
  }
  Index slab_width(Index slab) const { return std::min(kSlabWidth, width_ - slab * kSlabWidth); }

  void multiply(Index left, Index right, MatrixView<P> out, Index writable,
                std::span<const std::byte> upcoming) {
    const auto& tile = simd::routines<simd::TileTable, P>();
    // On the diagonal, short bands of rows follow the triangle. Elsewhere there is a band for each
    // slab, to fetch its next rows.
    const Index band =
        left == right ? simd::kTileRows : round_up(ceil_div(out.rows, 2), simd::kTileRows);
    const Index bands = ceil_div(out.rows, band);
    for (Index k = 0; k < depth_; k += kDepth) {
      const Index next = std::min(depth_, k + kDepth);
      for (Index i = 0; i < out.rows; i += band) {
        const Index end = std::min(out.rows, i + band);
        auto wanted = next < depth_ ? panel_bytes(i == 0 ? right : left, next) : upcoming;
        if (left == right) {
          // Each band fetches in proportion to its length.
          const Index unit = std::ssize(wanted) / (bands * (bands + 1) / 2), place = i / band;
          wanted = wanted.subspan(unit * place * (place + 1) / 2, unit * (place + 1));
        }
        tile.dot({.rows = end - i,
                  .cols = std::min(round_up(left == right ? end : out.cols, tile.lanes), writable),
                  .depth = next - k,
                  .a = &at(k, left * kSlabWidth + i),
                  .a_row_stride = 1,
                  .a_depth_stride = stride_,
                  .b = &at(k, right * kSlabWidth),
                  .b_panel_stride = tile.panel_width,
                  .b_depth_stride = stride_,
                  .out = out.row(i),
                  .out_stride = out.stride,
                  .accumulate = true,
                  .next = wanted.data(),
                  .next_bytes = std::ssize(wanted)});
      }
    }
  }

  Index width_, slabs_, stride_, slab_stride_;
  Index depth_ = 0;
  Buffer<P> values_;
};

Index padded_stride(Index width) {
  constexpr Index kPerLine = kCacheLine / sizeof(double);
  return (ceil_div(width, kPerLine) | 1) * kPerLine;
}

// The memory of the rows of X from this position on, if they are known to lie together.
template <class Rows>
std::span<const std::byte> bytes_of_run(const WeightedRows<Rows>& rows, Index position) {
  if constexpr (requires { rows.x.stride; }) {
    const Index count = std::min(kDepth, rows.size() - position);
    if (!rows.subset && count > 0 && rows.x.stride == rows.x.cols) {
      return std::as_bytes(std::span(rows.x.row(position), count * rows.x.cols));
    }
  }
  return {};
}

// Fills `chosen` with the next rows that have weight, and returns the position after them.
template <class Rows>
Index choose_run(const WeightedRows<Rows>& rows, Range left, Index length,
                 std::vector<Index>& chosen) {
  chosen.clear();
  Index position = left.begin;
  for (; position < left.end && std::ssize(chosen) < length; ++position) {
    if (rows.weight(rows.index(position)) != 0) chosen.push_back(rows.index(position));
  }
  return position;
}

void add_into(Buffer<double>& left, const Buffer<double>& right) {
  for (Index i = 0; i < left.size(); ++i) left[i] += right[i];
}

template <class P, class Rows>
Buffer<double> sum_range(const WeightedRows<Rows>& rows, const double* shift, Range range,
                         Index run_length, int threads) {
  const Index width = rows.width() + 1;
  Buffer<double> sums(width * padded_stride(width));
  parallel_blocks(sums.size(), kSlabWidth * padded_stride(width), threads,
                  [&](Range part, int) { std::fill_n(&sums[part.begin], part.size(), 0.0); });
  PackedRun<P> run(width, std::min(run_length, range.size()));
  std::vector<Index> chosen;
  for (Index position = range.begin; position < range.end;) {
    position = choose_run(rows, {position, range.end}, run_length, chosen);
    run.pack(rows, chosen, shift, threads);
    run.add_products(
        {sums.data(), width, width, padded_stride(width)}, threads,
        run_length == kDepth ? bytes_of_run(rows, position) : std::span<const std::byte>());
  }
  return sums;
}

template <class P, class Rows>
Buffer<double> sum_all(const WeightedRows<Rows>& rows, const double* shift) {
  const Index width = rows.width() + 1;
  const int threads = threads_for(0.1 * rows.size() * width * (width + 20));
  if (width > kNarrowWidth)
    return sum_range<P>(rows, shift, {0, rows.size()}, kSharedRows, threads);
  return parallel_sum(
      rows.size(), kPartRows, threads,
      [&](Range range, int) { return sum_range<P>(rows, shift, range, kDepth, 1); }, add_into);
}

template <class P, class T>
Buffer<double> sum_column_range(MatrixView<const T> x, const double* centre, Range range,
                                int threads) {
  Buffer<double> sums(x.rows * x.rows, 0.0);
  const Index depth = std::min(range.size(), x.rows > kNarrowWidth ? kSharedRows / 2 : kDepth);
  PackedRun<P> run(x.rows, depth);
  for (Index first = range.begin; first < range.end; first += depth) {
    run.pack_columns(x, {first, std::min(range.end, first + depth)}, centre, threads);
    run.add_products({sums.data(), x.rows, x.rows}, threads, {});
  }
  return sums;
}

// What add_cross_products() gives for a slab's worth of targets, with padded rows.
template <class Rows>
Buffer<double> sum_target_group(const WeightedRows<Rows>& rows, const double* shift, Range targets,
                                Range range) {
  const WeightedRows<Rows> of_x{rows.x, {}, rows.weights, rows.subset};
  const WeightedRows<MatrixView<const double>> of_y{
      rows.y.col_range(targets), {}, rows.weights, rows.subset};
  const Index stride = padded_stride(targets.size() + 1);
  Buffer<double> sums((rows.x.cols + 2) * stride, 0.0);
  // A run of wide rows still fits the second-level cache.
  const Index depth = std::clamp<Index>(kRunValues / (rows.x.cols + 1), kDepth / 8, kDepth);
  PackedRun<double> x_run(rows.x.cols + 1, depth), y_run(targets.size() + 1, depth);
  std::vector<Index> chosen;
  for (Index position = range.begin; position < range.end;) {
    position = choose_run(rows, {position, range.end}, depth, chosen);
    x_run.pack(of_x, chosen, shift, 1);
    y_run.pack(of_y, chosen, shift + rows.x.cols + targets.begin, 1);
    x_run.add_cross_products(y_run, {sums.data(), rows.x.cols + 2, stride});
  }
  return sums;
}

}  // namespace

template <class Rows>
void estimate_mean(const WeightedRows<Rows>& rows, std::span<double> mean) {
  std::ranges::fill(mean, 0.0);
  std::vector<typename Rows::Value> scratch;
  const Index spacing = std::max<Index>(1, rows.size() / kSampleRows);
  double total = 0;
  for (Index position = 0; position < rows.size();) {
    const Index i = rows.index(position);
    if (rows.weight(i) == 0) {
      ++position;
      continue;
    }
    total += rows.weight(i);
    const double share = rows.weight(i) / total;
    const auto* x = dense_row(rows.x, i, scratch);
    double* y_mean = mean.data() + rows.x.cols;
    for (Index j = 0; j < rows.x.cols; ++j) mean[j] += share * (x[j] - mean[j]);
    for (Index j = 0; j < rows.y.cols; ++j) y_mean[j] += share * (rows.y(i, j) - y_mean[j]);
    position += spacing;
  }
}

template <class Rows>
void sum_products(const WeightedRows<Rows>& rows, std::span<const double> shift, bool float32,
                  MatrixView<double> out) {
  const Buffer<double> sums =
      float32 ? sum_all<float>(rows, shift.data()) : sum_all<double>(rows, shift.data());
  const Index stride = padded_stride(out.rows);
  parallel_blocks(out.rows, kSlabWidth, threads_for(1.0 * sums.size()), [&](Range range, int) {
    for (Index i = range.begin; i < range.end; ++i) {
      for (Index j = 0; j < out.cols; ++j)
        out(i, j) = sums[std::max(i, j) * stride + std::min(i, j)];
    }
  });
}

template <class Rows>
void sum_cross_products(const WeightedRows<Rows>& rows, std::span<const double> shift,
                        MatrixView<double> out, std::span<double> squares) {
  constexpr Index kGroup = kSlabWidth - 1, kCrossPartRows = 4 * kDepth;
  const int threads = threads_for(0.2 * rows.size() * (rows.x.cols + 10) * rows.y.cols);
  // The threads share out the groups or the rows, whichever are more.
  const bool by_group = ceil_div(rows.y.cols, kGroup) > ceil_div(rows.size(), kCrossPartRows);
  parallel_blocks(rows.y.cols, kGroup, by_group ? threads : 1, [&](Range targets, int) {
    const Buffer<double> sums = parallel_sum(
        rows.size(), kCrossPartRows, threads,
        [&](Range range, int) { return sum_target_group(rows, shift.data(), targets, range); },
        add_into);
    const Index stride = padded_stride(targets.size() + 1);
    const Index count = targets.size() + (targets.end == rows.y.cols);
    for (Index i = 0; i < out.rows; ++i) {
      std::copy_n(&sums[i * stride], count, &out(i, targets.begin));
    }
    std::copy_n(&sums[out.rows * stride], targets.size(), &squares[targets.begin]);
  });
}

template <class T>
Buffer<double> row_products(MatrixView<const T> x, std::span<const double> centre, bool float32) {
  const int threads = threads_for(0.1 * x.cols * x.rows * (x.rows + 20));
  const auto sum = float32 ? sum_column_range<float, T> : sum_column_range<double, T>;
  Buffer<double> sums =
      x.rows > kNarrowWidth
          ? sum(x, centre.data(), {0, x.cols}, threads)
          : parallel_sum(
                x.cols, kPartRows / 2, threads,
                [&](Range range, int) { return sum(x, centre.data(), range, 1); }, add_into);
  const MatrixView<double> out{sums.data(), x.rows, x.rows};
  parallel_blocks(x.rows, kRowsPerPackItem, threads_for(1.0 * sums.size()), [&](Range range, int) {
    for (Index j = range.begin; j < x.rows; ++j) {
      for (Index i = range.begin; i < std::min(j, range.end); ++i) out(i, j) = out(j, i);
    }
  });
  return sums;
}

template Buffer<double> row_products(MatrixView<const float>, std::span<const double>, bool);
template Buffer<double> row_products(MatrixView<const double>, std::span<const double>, bool);

#define FASTML_INSTANTIATE(Rows)                                                       \
  template void sum_cross_products(const WeightedRows<Rows>&, std::span<const double>, \
                                   MatrixView<double>, std::span<double>);             \
  template void estimate_mean(const WeightedRows<Rows>&, std::span<double>);           \
  template void sum_products(const WeightedRows<Rows>&, std::span<const double>, bool, \
                             MatrixView<double>);
FASTML_INSTANTIATE(MatrixView<const float>)
FASTML_INSTANTIATE(MatrixView<const double>)
FASTML_INSTANTIATE(CsrView<float>)
FASTML_INSTANTIATE(CsrView<double>)

}  // namespace fastml::moments
