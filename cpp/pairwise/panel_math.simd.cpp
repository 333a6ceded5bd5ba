#include "pairwise/panel_math.hpp"

#include "simd/transpose.hpp"

namespace fastml::simd {
namespace {

template <class T>
void transpose(const T* rows, Index count, Index depth, T* out, Index stride) {
  constexpr int kSide = kLanes<T>;
  Index k = 0;
  for (; k + kSide <= depth; k += kSide) {
    Vec<T> square[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) square[i] = i < count ? load(rows + i * depth + k) : Vec<T>{};
    transpose_square(square);
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) store(out + (k + i) * stride, square[i]);
  }
  for (; k < depth; ++k) {
    for (int i = 0; i < kSide; ++i) out[k * stride + i] = i < count ? rows[i * depth + k] : 0;
  }
}

template <class T>
Index list_nonzeros(T* row, Index depth, Index panel_width, Index* offsets) {
  Index count = 0;
  for (Index first = 0; first < depth; first += 64) {
    std::uint64_t nonzero = 0;
    for (Index k = first; k < min(depth, first + 64); k += kLanes<T>) {
      const Vec<T> values = k + kLanes<T> <= depth ? load(row + k) : load_first(row + k, depth - k);
      const unsigned zero = less_equal_bits(abs(values), Vec<T>{});
      nonzero |= std::uint64_t{zero ^ ((1u << kLanes<T>)-1)} << (k - first);
    }
    for (; nonzero != 0; nonzero &= nonzero - 1, ++count) {
      const Index k = first + __builtin_ctzll(nonzero);
      row[count] = row[k];
      offsets[count] = k * panel_width;
    }
  }
  for (Index at = count; at < depth; ++at) row[at] = offsets[at] = 0;
  return count;
}

// Rows that are multiplied in step, to hide latency.
constexpr int kGroupRows = 4;
constexpr int kGroupVectors = kVectorRegisters / 8;
constexpr Index kLineBytes = 64;

template <int rows, int vectors, class T>
FASTML_INLINE void multiply(const ListedOperands<T>& p, Index row, Index col, const T* panel) {
  Vec<T> sums[rows][vectors] = {};
  Index length = 0;
  for (int i = 0; i < rows; ++i) length = max(length, p.counts[row + i]);
  const T* values = p.values + row * p.depth;
  const Index* offsets = p.offsets + row * p.depth;
  for (Index at = 0; at < length; ++at) {
#pragma GCC unroll 4
    for (int i = 0; i < rows; ++i) {
      const T* feature = panel + offsets[i * p.depth + at];
      const Vec<T> value = broadcast(values[i * p.depth + at]);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) sums[i][v] += value * load(feature + v * kLanes<T>);
    }
  }
#pragma GCC unroll 16
  for (int at = 0; at < rows * vectors; ++at) {
    const int i = at / vectors, v = at % vectors;
    T* out = p.out + (row + i) * p.out_stride + col + v * kLanes<T>;
    if (vectors > 1) {
      store(out, sums[i][v]);
    } else {
      store_first(out, min<Index>(p.cols - col, kLanes<T>), sums[i][v]);
    }
  }
}

// All rows meet one panel while it is in the first-level cache.
template <int vectors, class T>
void multiply_panel(const ListedOperands<T> p, Index col) {
  const Index lane = col % p.panel_width, panel_size = p.panel_width * p.depth;
  const T* panel = p.panels + (col - lane) * p.depth + lane;
  // Reads are scattered, so the processor would not fetch the next panel by itself.
  auto ahead = reinterpret_cast<std::uintptr_t>(panel) + panel_size * sizeof(T);
  const Index lines =
      ceil_div(panel_size * sizeof(T) / kLineBytes * kGroupRows, max<Index>(p.rows, 1));
  Index row = 0;
  for (; row + kGroupRows <= p.rows; row += kGroupRows) {
    for (Index line = 0; vectors > 1 && line < lines; ++line, ahead += kLineBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
    }
    multiply<kGroupRows, vectors>(p, row, col, panel);
  }
  for (; row < p.rows; ++row) multiply<1, vectors>(p, row, col, panel);
}

template <class T>
void dot_listed(const ListedOperands<T>& p) {
  constexpr Index kWidth = kGroupVectors * kLanes<T>;
  Index col = 0;
  for (; p.panel_width % kWidth == 0 && col + kWidth <= p.cols; col += kWidth) {
    multiply_panel<kGroupVectors>(p, col);
  }
  for (; col < p.cols; col += kLanes<T>) multiply_panel<1>(p, col);
}

template <class T>
constexpr PanelRoutines<T> kRoutines{transpose<T>, list_nonzeros<T>, dot_listed<T>};

}  // namespace

constinit const PanelTable PanelTable::FASTML_SIMD_LEVEL{{kRoutines<float>, kRoutines<double>}};

}  // namespace fastml::simd
