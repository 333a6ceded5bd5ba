#pragma once

#include <algorithm>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "simd/tile.hpp"

namespace fastml::pairwise {

// What a tile holds for each pair of rows.
enum class Fold { dot, squared_distance, manhattan, chebyshev };

// Rows laid out for the microkernel: in panels of a few vectors' width, feature by feature.
template <class T>
class PackedRows {
 public:
  PackedRows() = default;
  explicit PackedRows(MatrixView<const T> rows) {
    pack(rows.rows, rows.cols, [&](Index i, Index k) { return rows(i, k); });
  }

  // Replaces the contents, reusing the memory. value(i, k) is feature k of row i, so a caller can
  // gather, centre, scale and convert in the same pass.
  template <class Value>
  void pack(Index rows, Index depth, const Value& value) {
    resize(rows, depth);
    const Index width = routines_->panel_width;
    const Index block = round_up(ceil_div(kValuesPerItem, std::max<Index>(depth, 1)), width);
    parallel_blocks(rows, block, threads_for(1.0 * rows * depth),
                    [&](Range range, int) { fill(range, value); });
  }

  // The two steps of pack(), for a caller that computes its rows a block at a time. Threads may
  // fill different ranges, cut at multiples of simd::kPanelMultiple.
  void resize(Index rows, Index depth) {
    rows_ = rows;
    depth_ = depth;
    values_.ensure(round_up(rows, routines_->panel_width) * depth);
  }

  template <class Value>
  void fill(Range range, const Value& value) {
    const Index width = routines_->panel_width;
    for (Index first = range.begin; first < range.end; first += width) {
      pack_panel(first, std::min(width, range.end - first), value);
    }
  }

  // Feature 0 of a row; its other features follow, panel_width apart. A caller that writes here
  // pads the last rows with numbers to a whole vector.
  T* start_of(Index row) { return values_.data() + offset_of(row); }
  const T* start_of(Index row) const { return values_.data() + offset_of(row); }

  Index rows() const { return rows_; }
  Index depth() const { return depth_; }

  // out(i, j) = fold(queries.row(i), packed row range.begin + j), on the calling thread.
  // range.begin is a multiple of simd::kPanelMultiple.
  void fold(Fold kind, MatrixView<const T> queries, Range range, MatrixView<T> out) const {
    const simd::TileRoutines<T>& tile = *routines_;
    const typename simd::TileRoutines<T>::Fold folds[] = {tile.dot, tile.squared_distance,
                                                          tile.manhattan, tile.chebyshev};
    const Index step = depth_ / (depth_ / kDepthBlock + 1) + 1;
    for (Index k = 0; k == 0 || k < depth_; k += step) {
      folds[static_cast<int>(kind)]({
          .rows = queries.rows,
          .cols = range.size(),
          .depth = std::min(step, depth_ - k),
          .a = queries.data + k,
          .a_row_stride = queries.stride,
          .a_depth_stride = 1,
          .b = values_.data() + range.begin * depth_ + k * tile.panel_width,
          .b_panel_stride = depth_ * tile.panel_width,
          .b_depth_stride = tile.panel_width,
          .out = out.data,
          .out_stride = out.stride,
          .accumulate = k > 0,
      });
    }
  }

 private:
  // Enough to hide the cost of handing out a work item.
  static constexpr Index kValuesPerItem = 1 << 14;
  // So much of each row of a block of queries stays in the second-level cache.
  static constexpr Index kDepthBlock = 3200 / sizeof(T);
  // Transposing this many features at a time keeps what is written in the first-level cache.
  static constexpr Index kTransposeDepth = 64;

  Index offset_of(Index row) const {
    const Index lane = row % routines_->panel_width;
    return (row - lane) * depth_ + lane;
  }

  template <class Value>
  void pack_panel(Index first, Index count, const Value& value) {
    const Index width = routines_->panel_width;
    T* panel = values_.data() + first * depth_;
    if (count < width) std::fill_n(panel, width * depth_, T{0});
    for (Index begin = 0; begin < depth_; begin += kTransposeDepth) {
      const Index end = std::min(depth_, begin + kTransposeDepth);
      for (Index i = 0; i < count; ++i) {
        for (Index k = begin; k < end; ++k) {
          panel[k * width + i] = static_cast<T>(value(first + i, k));
        }
      }
    }
  }

  const simd::TileRoutines<T>* routines_ = &simd::routines<simd::TileTable, T>();
  Buffer<T> values_;
  Index rows_ = 0;
  Index depth_ = 0;
};

}  // namespace fastml::pairwise
