// The halves of a pass over a block of dense rows with one score. They are bound by memory, so
// they read X where it stands and fetch the next block as they go.
//
// T is the type of X, and P that of the products. Arrays with an entry for each column are padded
// with zeros to whole vectors, and the padding of a sum ends up holding rubbish.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::linear {

template <class T, class P>
struct CentredBlock {
  const T* data;
  Index rows;
  Index cols;
  Index stride;
  const P* centre;
  // How many values further on the next block starts.
  Index ahead;
  // Whether a whole vector can be read from the last value on.
  bool has_slack;
};

template <class T, class P>
struct BlockRoutines {
  using Block = CentredBlock<T, P>;

  // scores[i] = (row i - centre) . coefficients
  void (*score)(const Block&, const P* coefficients, double* scores);
  // sums += multipliers[i] * (row i - centre), for each row
  void (*add)(const Block&, const double* multipliers, P* sums);
  // The same, and likewise for the squares of the entries.
  void (*add_with_squares)(const Block&, const double* multipliers, P* sums, P* squares);
  // Writes (row i - centre, 1) for each row, for products with several scores.
  void (*copy)(const Block&, P* out, Index out_stride);
};

struct OneScoreTable {
  BlockRoutines<float, float> float32;
  BlockRoutines<float, double> widening;
  BlockRoutines<double, double> float64;

  static const OneScoreTable baseline, avx2, avx512;
};

}  // namespace fastml::linear
