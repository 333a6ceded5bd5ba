// The vector routines of a neighbour search.
#pragma once

#include <cstdint>

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

// Sketches are clamped to this, so that no sum of their squares overflows a float.
inline constexpr double kSketchBound = 0x1p40;

// A query is always held in double; T is the type of the rows that are searched.
template <class T>
struct NeighborRoutines {
  double (*squared_distance)(const double* query, const T* row, Index count);
  double (*manhattan)(const double* query, const T* row, Index count);
  double (*chebyshev)(const double* query, const T* row, Index count);
  double (*canberra)(const double* query, const T* row, Index count);
  // A row's product with its own copy in double has the bits of its squares.
  double (*dot)(const double* query, const T* row, Index count);
  double (*squares)(const T* row, Index count);
  // out = clamp((row * row_scale - centre) * scale)
  void (*sketch)(const T* row, double row_scale, const double* centre, double scale, Index count,
                 float* out);
};

// select() reads this many values at a time.
inline constexpr Index kSelectStep = 64;

// A sum of positive terms, exp(largest) * scaled, that neither overflows nor underflows.
struct LogSum {
  double largest;
  double scaled;
};

struct NeighborTable : PerType<NeighborRoutines> {
  // Lists each j < count with values[j] + offsets[j] <= limit, and returns their number. Both
  // arrays must be readable up to a multiple of kSelectStep.
  Index (*select)(const float* values, const float* offsets, Index count, float limit,
                  std::int32_t* selected);
  // Adds exp(factor * v + log_weights[j]) for each v = values[j], or its root. Overwrites values.
  void (*add_exponentials)(double* values, const double* log_weights, Index count, bool root,
                           double factor, LogSum& sum);

  static const NeighborTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
