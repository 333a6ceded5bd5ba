// Routines on the panels of PackedRows, beside the microkernel.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

// Rows as list_nonzeros leaves them, `depth` apart, and the panels to multiply them with.
template <class T>
struct ListedOperands {
  Index rows;
  Index cols;
  Index depth;
  const T* values;
  const Index* offsets;
  const Index* counts;
  const T* panels;
  Index panel_width;
  T* out;
  Index out_stride;
};

template <class T>
struct PanelRoutines {
  // out[k * stride + i] = rows[i * depth + k] for one vector of i, with zeros from `count` on.
  void (*transpose)(const T* rows, Index count, Index depth, T* out, Index stride);
  // Moves a row's nonzero values to its front, notes where they belong in a panel, and counts them.
  // Both lists are padded with zeros.
  Index (*list_nonzeros)(T* row, Index depth, Index panel_width, Index* offsets);
  // The microkernel's dot products, in time that depends on the listed values alone.
  void (*dot_listed)(const ListedOperands<T>& operands);
};

struct PanelTable : PerType<PanelRoutines> {
  static const PanelTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
