// The two halves of a pass over a block of dense rows with one score. They are bound by memory, so
// they read X where it stands and fetch the next block as they go.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::linear {

template <class T>
struct CentredBlock {
  const T* data;
  Index rows;
  Index cols;
  Index stride;
  const double* centre;
  // How many values further on the next block starts.
  Index ahead;
};

template <class T>
struct OneScoreRoutines {
  // scores[i] = (row i - centre) . coefficients
  void (*score)(const CentredBlock<T>&, const double* coefficients, double* scores);
  // sums += multipliers[i] * (row i - centre), for each row
  void (*add)(const CentredBlock<T>&, const double* multipliers, double* sums);
};

struct OneScoreTable : simd::PerType<OneScoreRoutines> {
  static const OneScoreTable baseline, avx2, avx512;
};

}  // namespace fastml::linear
