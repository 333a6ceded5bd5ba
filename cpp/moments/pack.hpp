// Copies rows into the layout from which their products are taken, centring and scaling them.
#pragma once

#include <type_traits>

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

template <class T, class Out>
typename PackRoutines<T>::template Pack<Out> packer() {
  if constexpr (std::is_same_v<Out, float>) {
    return routines<PackTable, T>().to_float;
  } else {
    return routines<PackTable, T>().to_double;
  }
}

}  // namespace fastml::simd
