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
// So few do not repay a call of the vector routine.
constexpr Index kFewFeatures = 7;
constexpr Index kMirroredRows = 16;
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
        capacity_(capacity),
        slabs_(ceil_div(width, kSlabWidth)),
        // An odd number of cache lines spreads the rows over all cache sets.
        stride_((ceil_div(std::min(width, kSlabWidth), kPerLine) | 1) * kPerLine),
        slab_stride_(capacity * stride_ + kPerLine),
        values_(slabs_ * slab_stride_, P{0}) {}

  Index capacity() const { return capacity_; }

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
        const double scale = rows.weights.empty() ? 1 : std::sqrt(rows.weights[i]);
        const double* shift = shifts + (rows.groups.empty() ? 0 : rows.groups[i] * rows.width());
        const T* row = dense_row(rows.x, i, scratch);
        P* packed = &at(k, 0);
        if (features > kFewFeatures) {
          pack_row(row, shift, scale, features, packed, slab_stride_);
        } else {
          for (Index j = 0; j < features; ++j)
            packed[j] = static_cast<P>(scale * (row[j] - shift[j]));
        }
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

  Index width_, capacity_, slabs_, stride_, slab_stride_;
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
  chosen.resize(length);
  Index position = left.begin, count = 0;
  for (; position < left.end && count < length; ++position) {
    chosen[count] = rows.index(position);
    count += rows.weight(chosen[count]) != 0;
  }
  chosen.resize(count);
  return position;
}

void add_into(Buffer<double>& left, const Buffer<double>& right) {
  for (Index i = 0; i < left.size(); ++i) left[i] += right[i];
}

// Where the next run starts, and the memory that it will read, if that is known.
struct Next {
  Index position;
  std::span<const std::byte> bytes = {};
};

// Fills `out` with the sums of products of `count` vectors. pack(run, range, threads) fills the run
// from the start of the range, and returns the Next.
template <class P, class Pack>
void sum_runs(Index count, const Pack& pack, MatrixView<double> out) {
  const Index width = out.rows;
  const auto sum = [&](Range left, Index depth, int threads, MatrixView<double> sums) {
    PackedRun<P> run(width, std::min(depth, left.size()));
    while (left.size() > 0) {
      const Next next = pack(run, left, threads);
      run.add_products(sums, threads, depth == kDepth ? next.bytes : std::span<const std::byte>());
      left.begin = next.position;
    }
  };
  const int threads = threads_for(0.1 * count * width * (width + 20));
  const int copying_threads = threads_for(1.0 * width * width);
  if (width > kNarrowWidth) {
    parallel_blocks(width, kSlabWidth, copying_threads, [&](Range rows, int) {
      std::fill_n(out.row(rows.begin), rows.size() * out.stride, 0.0);
    });
    // A run stays small beside the data.
    sum({0, count}, std::min(kSharedRows, round_up(count / 4 + 1, kDepth)), threads, out);
  } else {
    const Index stride = padded_stride(width);
    const auto sum_part = [&](Range part, int) {
      Buffer<double> sums(width * stride, 0.0);
      sum(part, kDepth, 1, {sums.data(), width, width, stride});
      return sums;
    };
    const Buffer<double> sums = parallel_sum(count, kPartRows, threads, sum_part, add_into);
    for (Index i = 0; i < width; ++i) std::copy_n(&sums[i * stride], i + 1, out.row(i));
  }
  parallel_blocks(width, kMirroredRows, copying_threads, [&](Range rows, int) {
    for (Index j = rows.begin; j < width; ++j) {
      for (Index i = rows.begin; i < std::min(j, rows.end); ++i) out(i, j) = out(j, i);
    }
  });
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
  const auto pack = [&](auto& run, Range left, int threads) -> Next {
    std::vector<Index> chosen;
    const Index position = choose_run(rows, left, run.capacity(), chosen);
    run.pack(rows, chosen, shift.data(), threads);
    return {position, bytes_of_run(rows, position)};
  };
  float32 ? sum_runs<float>(rows.size(), pack, out) : sum_runs<double>(rows.size(), pack, out);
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
void row_products(MatrixView<const T> x, std::span<const double> centre, bool float32,
                  MatrixView<double> out) {
  const auto pack = [&](auto& run, Range left, int threads) -> Next {
    const Range columns{left.begin, std::min(left.end, left.begin + run.capacity())};
    run.pack_columns(x, columns, centre.data(), threads);
    return {columns.end};
  };
  float32 ? sum_runs<float>(x.cols, pack, out) : sum_runs<double>(x.cols, pack, out);
}

template void row_products(MatrixView<const float>, std::span<const double>, bool,
                           MatrixView<double>);
template void row_products(MatrixView<const double>, std::span<const double>, bool,
                           MatrixView<double>);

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
