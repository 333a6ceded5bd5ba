// Copies a block of a matrix into the other memory order.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

template <class T>
struct RelayoutRoutines {
  // to[j * to_stride + i] = from[i * from_stride + j], for i < rows and j < cols
  void (*transpose)(const T* from, Index from_stride, Index rows, Index cols, T* to,
                    Index to_stride);
};

struct RelayoutTable : PerType<RelayoutRoutines> {
  static const RelayoutTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
