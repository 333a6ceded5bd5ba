#include "simd/relayout.hpp"

#include "simd/transpose.hpp"

namespace fastml::simd {
namespace {

template <class T>
void transpose(const T* from, Index from_stride, Index rows, Index cols, T* to, Index to_stride) {
  constexpr int n = kLanes<T>;
  if (rows < n || cols < n) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < cols; ++j) to[j * to_stride + i] = from[i * from_stride + j];
    }
    return;
  }
  // The last square of each side overlaps the one before it.
  for (Index down = 0; down < rows; down += n) {
    const Index i = min(down, rows - n);
    for (Index across = 0; across < cols; across += n) {
      const Index j = min(across, cols - n);
      Vec<T> square[n];
#pragma GCC unroll 16
      for (int k = 0; k < n; ++k) {
        // The runs that are read are too short for the processor to see them coming.
        __builtin_prefetch(from + (i + k + 2 * n) * from_stride + j);
        square[k] = load(from + (i + k) * from_stride + j);
      }
      transpose_square(square);
#pragma GCC unroll 16
      for (int k = 0; k < n; ++k) store(to + (j + k) * to_stride + i, square[k]);
    }
  }
}

}  // namespace

constinit const RelayoutTable RelayoutTable::FASTML_SIMD_LEVEL{
    {RelayoutRoutines<float>{transpose<float>}, RelayoutRoutines<double>{transpose<double>}}};

}  // namespace fastml::simd
