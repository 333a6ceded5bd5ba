// Products of dense rows with one direction. They are bound by memory, so they read X where it
// stands. Both memory orders add the same terms in the same order, and so give the same bits.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::pairwise {

// `stride` is from row to row or, in Fortran order, from column to column.
template <class T, class Out>
struct Dots {
  const T* x;
  Index rows;
  Index cols;
  Index stride;
  const Out* centre;  // may be null
  const Out* direction;
  // out[i] = (row i - centre) . direction
  Out* out;
};

template <class T, class Out>
struct DotRoutines {
  void (*by_rows)(const Dots<T, Out>&);
  void (*by_columns)(const Dots<T, Out>&);
};

struct DotTable {
  DotRoutines<float, float> in_float;
  DotRoutines<float, double> widened;
  DotRoutines<double, double> in_double;

  static const DotTable baseline, avx2, avx512;
};

}  // namespace fastml::pairwise
