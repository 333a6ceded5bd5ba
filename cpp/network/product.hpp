// Matrix products on one thread, by the shared microkernel. An entry's bits do not depend on the
// blocking, so callers may split rows among threads as they like.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "network/loops.hpp"
#include "simd/tile.hpp"

namespace fastml::network {

// What a product does to the values in its output.
enum class Write { replace, add };

// A row-major matrix, or the transpose of one.
template <class T>
struct Factor {
  const T* data;
  Index rows;
  Index cols;
  Index row_stride;
  Index col_stride;

  Factor transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  Factor part(Range down, Range across) const {
    return {data + down.begin * row_stride + across.begin * col_stride, down.size(), across.size(),
            row_stride, col_stride};
  }
};

template <class T>
Factor<std::remove_const_t<T>> factor(MatrixView<T> matrix) {
  return {matrix.data, matrix.rows, matrix.cols, matrix.stride, 1};
}

// The right-hand factor of products, laid out for the microkernel.
template <class T>
class Panels {
 public:
  void pack(const Factor<T>& b) {
    const auto& tile = simd::routines<simd::TileTable, T>();
    const Index width = std::min(tile.panel_width, round_up(b.cols, tile.lanes));
    storage_.ensure(b.rows * round_up(b.cols, width));
    if (b.col_stride == 1) {
      loops<T>().pack_rows({storage_.data(), width, b.data, b.row_stride, b.rows, b.cols});
    }
    for (Index col = 0; b.col_stride != 1 && col < b.cols; col += width) {
      loops<T>().pack_transposed({&storage_[col * b.rows], width, b.data + col * b.col_stride,
                                  b.col_stride, std::min(width, b.cols - col), b.rows});
    }
    data_ = storage_.data();
    panel_stride_ = b.rows * width;
    depth_stride_ = width;
  }

  // Like pack(), but reads `b` where it stands if the microkernel can.
  void borrow(const Factor<T>& b) {
    const auto& tile = simd::routines<simd::TileTable, T>();
    if (b.col_stride != 1 || b.cols % tile.lanes != 0) return pack(b);
    data_ = b.data;
    panel_stride_ = tile.panel_width;
    depth_stride_ = b.row_stride;
  }

  // Memory for the next product to draw into the cache as it goes, if it is large enough.
  void fetch_meanwhile(std::initializer_list<std::span<const T>> runs) { upcoming_ = runs; }

  // out = a * b, or out += a * b.
  void multiply(const Factor<T>& a, MatrixView<T> out, Write write) {
    const Index strips = ceil_div(a.rows, simd::kTileRows);
    const Index runs = std::ssize(upcoming_), strips_per_run = strips / std::max<Index>(runs, 1);
    if (out.cols < kColumnsWorthStrips || strips < 2) {
      multiply_rows(a, out, write, {});
    } else {
      // A few rows of a stay in the first-level cache, while the panels stream past in order.
      for (Index strip = 0; strip < strips; ++strip) {
        const Range rows{strip * simd::kTileRows, std::min(a.rows, (strip + 1) * simd::kTileRows)};
        std::span<const T> wanted;
        if (strip < runs * strips_per_run) {
          const std::span<const T> run = upcoming_[strip / strips_per_run];
          const Index share = std::ssize(run) / strips_per_run;
          wanted = run.subspan(strip % strips_per_run * share, share);
        }
        multiply_rows(compact(a.part(rows, {0, a.cols})), out.row_range(rows), write, wanted);
      }
    }
    upcoming_.clear();
  }

 private:
  static constexpr Index kColumnsWorthStrips = 128;

  // The strip of a transposed factor would take a cache line or two for each step.
  Factor<T> compact(const Factor<T>& strip) {
    if (strip.row_stride != 1 || strip.rows != simd::kTileRows) return strip;
    strip_.ensure(strip.cols * simd::kTileRows);
    for (Index k = 0; k < strip.cols; ++k) {
      std::memcpy(&strip_[k * simd::kTileRows], strip.data + k * strip.col_stride,
                  simd::kTileRows * sizeof(T));
    }
    return {strip_.data(), strip.rows, strip.cols, 1, simd::kTileRows};
  }

  void multiply_rows(const Factor<T>& a, MatrixView<T> out, Write write,
                     std::span<const T> wanted) const {
    simd::routines<simd::TileTable, T>().dot({.rows = out.rows,
                                              .cols = out.cols,
                                              .depth = a.cols,
                                              .a = a.data,
                                              .a_row_stride = a.row_stride,
                                              .a_depth_stride = a.col_stride,
                                              .b = data_,
                                              .b_panel_stride = panel_stride_,
                                              .b_depth_stride = depth_stride_,
                                              .out = out.data,
                                              .out_stride = out.stride,
                                              .accumulate = write == Write::add,
                                              .next = wanted.data(),
                                              .next_bytes = std::ssize(std::as_bytes(wanted))});
  }

  std::vector<std::span<const T>> upcoming_;
  Buffer<T> strip_;
  Buffer<T> storage_;
  const T* data_ = nullptr;
  Index panel_stride_ = 0;
  Index depth_stride_ = 0;
};

// A panel of this depth fits the first-level cache, and a block of them the second.
inline constexpr Index kDepthBlock = 128;
inline constexpr Index kColumnBlock = 256;
// With fewer rows than this, packing costs more than it saves.
inline constexpr Index kRowsWorthPacking = 13;

// out = a * b, or out += a * b.
template <class T>
void multiply(const Factor<T>& a, const Factor<T>& b, MatrixView<T> out, Write write,
              Panels<T>& panels) {
  const Index depth_block = ceil_div(b.rows, ceil_div(b.rows, kDepthBlock));
  for (Index col = 0; col < b.cols; col += kColumnBlock) {
    const Range cols{col, std::min(b.cols, col + kColumnBlock)};
    for (Index k = 0; k < b.rows; k += depth_block) {
      const Range depth{k, std::min(b.rows, k + depth_block)};
      check_cancelled();
      if (a.rows < kRowsWorthPacking || b.row_stride <= simd::kPanelMultiple) {
        panels.borrow(b.part(depth, cols));
      } else {
        panels.pack(b.part(depth, cols));
        if (b.row_stride == cols.size()) {
          const Index next = std::min(depth_block, b.rows - depth.end) * b.row_stride;
          panels.fetch_meanwhile({std::span(b.data + depth.end * b.row_stride, next)});
        }
      }
      panels.multiply(a.part({0, a.rows}, depth), out.col_range(cols), k > 0 ? Write::add : write);
    }
  }
}

}  // namespace fastml::network
