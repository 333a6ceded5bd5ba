// Copies rows into the layout from which their products are taken, centring and scaling them.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

// Columns are kept in slabs of this many: a multiple of every register tile's height and width.
inline constexpr Index kSlabWidth = 96;

template <class T>
struct PackRoutines {
  // out[j / kSlabWidth * slab_stride + j % kSlabWidth] = scale * (row[j] - shift[j])
  template <class Out>
  using Pack = void (*)(const T* row, const double* shift, double scale, Index count, Out* out,
                        Index slab_stride);

  Pack<float> to_float;
  Pack<double> to_double;
};

struct PackTable : PerType<PackRoutines> {
  static const PackTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
