#include "simd/tile.hpp"

#include "simd/folds.hpp"

namespace fastml::simd {
namespace {

// kTileRows x kPanelVectors sums fill three quarters of the registers; the rest hold operands.
constexpr int kPanelVectors = kVectorRegisters / 8;

template <class T>
constexpr Index kPanelWidth = kPanelVectors * kLanes<T>;

// Walks over TileOperands::next, one step for each k of each register tile of full height.
struct Lookahead {
  const char* at;
  Index step;
};

// One register tile: `rows` rows of a against `vectors` whole vectors of one panel.
template <class Fold, int rows, int vectors, class T, class... Ahead>
[[gnu::noinline]] void fold_registers(const TileOperands<T>& tile, const T* a, const T* b, T* out,
                                      Index out_stride, Ahead... ahead) {
  Vec<T> sums[rows][vectors];
#pragma GCC unroll 24
  for (int at = 0; at < rows * vectors; ++at) {
    const int i = at / vectors, v = at % vectors;
    sums[i][v] = tile.accumulate ? load(out + i * out_stride + v * kLanes<T>) : Vec<T>{};
  }
  const Index row_stride = tile.a_row_stride;
  for (Index k = tile.depth; k > 0; --k, a += tile.a_depth_stride, b += tile.b_depth_stride) {
    ((__builtin_prefetch(ahead.at, 0, 2), ahead.at += ahead.step), ...);
#pragma GCC unroll 24
    for (int at = 0; at < rows * vectors; ++at) {
      const int i = at / vectors, v = at % vectors;
      sums[i][v] = Fold::step(sums[i][v], broadcast(a[i * row_stride]), load(b + v * kLanes<T>));
    }
  }
#pragma GCC unroll 24
  for (int at = 0; at < rows * vectors; ++at) {
    const int i = at / vectors, v = at % vectors;
    store(out + i * out_stride + v * kLanes<T>, sums[i][v]);
  }
}

// A ragged last vector goes through a local tile, so that nothing is written past a row's end.
template <class Fold, int rows, int vectors, class T, class... Ahead>
void fold_rows(const TileOperands<T>& tile, Index row, const T* b, T* out, Index cols,
               Ahead... ahead) {
  constexpr Index kWidth = vectors * kLanes<T>;
  const T* a = tile.a + row * tile.a_row_stride;
  out += row * tile.out_stride;
  if (cols == kWidth)
    return fold_registers<Fold, rows, vectors>(tile, a, b, out, tile.out_stride, ahead...);

  T padded[rows * kWidth];
  for (int i = 0; tile.accumulate && i < rows; ++i) {
    for (Index j = 0; j < kWidth; j += kLanes<T>) {
      const Index count = min<Index>(cols - j, kLanes<T>);
      store(padded + i * kWidth + j, load_first(out + i * tile.out_stride + j, count));
    }
  }
  fold_registers<Fold, rows, vectors>(tile, a, b, padded, kWidth, ahead...);
  for (int i = 0; i < rows; ++i) {
    for (Index j = 0; j < kWidth; j += kLanes<T>) {
      const Index count = min<Index>(cols - j, kLanes<T>);
      store_first(out + i * tile.out_stride + j, count, load(padded + i * kWidth + j));
    }
  }
}

template <class Fold, int vectors, class T>
void fold_panel(const TileOperands<T>& tile, const T* b, T* out, Index cols, Lookahead& ahead) {
  if constexpr (vectors > 1) {
    if (cols <= (vectors - 1) * kLanes<T>)
      return fold_panel<Fold, vectors - 1>(tile, b, out, cols, ahead);
  }
  Index row = 0;
  if constexpr (std::is_same_v<Fold, Dot>) {
    for (; ahead.step > 0 && row + kTileRows <= tile.rows; row += kTileRows) {
      fold_rows<Fold, kTileRows, vectors>(tile, row, b, out, cols, ahead);
      ahead.at += ahead.step * tile.depth;
    }
  }
  for (; row + kTileRows <= tile.rows; row += kTileRows) {
    fold_rows<Fold, kTileRows, vectors>(tile, row, b, out, cols);
  }
  if (row + 4 <= tile.rows) {
    fold_rows<Fold, 4, vectors>(tile, row, b, out, cols);
    row += 4;
  }
  for (; row + 2 <= tile.rows; row += 2) fold_rows<Fold, 2, vectors>(tile, row, b, out, cols);
  if (row < tile.rows) fold_rows<Fold, 1, vectors>(tile, row, b, out, cols);
}

template <class Fold, class T>
void fold_tile(const TileOperands<T>& tile) {
  Lookahead ahead{static_cast<const char*>(tile.next), 0};
  if (tile.next_bytes > 0) {
    const Index panels = (tile.cols + kPanelWidth<T> - 1) / kPanelWidth<T>;
    ahead.step = tile.next_bytes / max<Index>(1, panels * (tile.rows / kTileRows) * tile.depth);
  }
  const T* panel = tile.b;
  for (Index col = 0; col < tile.cols; col += kPanelWidth<T>, panel += tile.b_panel_stride) {
    const Index cols = min(kPanelWidth<T>, tile.cols - col);
    fold_panel<Fold, kPanelVectors>(tile, panel, tile.out + col, cols, ahead);
  }
}

template <class T>
constexpr TileRoutines<T> kRoutines{
    .lanes = kLanes<T>,
    .panel_width = kPanelWidth<T>,
    .dot = fold_tile<Dot, T>,
    .squared_distance = fold_tile<SquaredDistance, T>,
    .manhattan = fold_tile<Manhattan, T>,
    .chebyshev = fold_tile<Chebyshev, T>,
};

}  // namespace

constinit const TileTable TileTable::FASTML_SIMD_LEVEL{{kRoutines<float>, kRoutines<double>}};

}  // namespace fastml::simd
