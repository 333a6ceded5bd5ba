// The register-tiled microkernel behind every matrix product and distance tile:
//
//   out(i, j) = fold over k < depth of (a(i, k), b(k, j))
//
// Each entry is folded alone, in order of k. So its bits do not depend on the tile that it falls
// in, and swapping the operands gives the same bits.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

template <class T>
struct TileOperands {
  Index rows;
  Index cols;
  Index depth;

  // a(i, k) = a[i * a_row_stride + k * a_depth_stride], so a transpose needs no copy.
  const T* a;
  Index a_row_stride;
  Index a_depth_stride;

  // With w = panel_width, b(k, j) = b[j / w * b_panel_stride + k * b_depth_stride + j % w].
  // Packed panels have strides (depth * w, w), and a plain row-major matrix (w, its row stride).
  // Each row of b must be readable up to a whole number of vectors.
  const T* b;
  Index b_panel_stride;
  Index b_depth_stride;

  T* out;
  Index out_stride;
  // Whether the fold continues from what `out` holds, instead of from 0.
  bool accumulate = false;

  // What the caller needs next. A dot tile draws it into the second-level cache, evenly between
  // its own products, so that the wait for memory is hidden.
  const void* next = nullptr;
  Index next_bytes = 0;
};

template <class T>
struct TileRoutines {
  using Fold = void (*)(const TileOperands<T>&);

  Index lanes;
  Index panel_width;
  Fold dot;
  Fold squared_distance;
  Fold manhattan;
  Fold chebyshev;
};

// A multiple of every level's panel width, and likewise of its register tile's height.
inline constexpr Index kPanelMultiple = 64;
inline constexpr Index kTileRows = 6;

struct TileTable : PerType<TileRoutines> {
  static const TileTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
