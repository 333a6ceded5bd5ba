// Routines that read dense rows where they stand. The rows hold Stored, and are folded in T.
#pragma once

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

// Some rows of a matrix, and the one row that each is folded with.
template <class Stored, class T>
struct RowsAndOne {
  const Stored* matrix;
  Index stride;
  const Index* indices;
  Index count;
  Index depth;
  const T* one;
  double* out;
  // For centred_dot alone: what is subtracted from the rows, and their squared norms after that.
  const T* centre;
  double* norms;
};

template <class Stored, class T>
struct StoredRowRoutines {
  using Fold = void (*)(const RowsAndOne<Stored, T>&);

  // out = row - centre. Returns the squared norm of out.
  double (*centre_row)(const Stored* row, const T* centre, T* out, Index depth);
  // These give the bits of centre_row and the microkernel. `folds` is indexed by pairwise::Fold.
  Fold folds[4];
  Fold centred_dot;
  // For each column, the value that most rows have if there is one, and otherwise their mean.
  // Returns how many values differ from it or, if `centre` is null, from 0.
  Index (*survey)(const Stored* rows, Index stride, Index count, Index depth, double* centre);
};

struct StoredRowTable {
  StoredRowRoutines<float, float> in_float;
  StoredRowRoutines<float, double> widened;
  StoredRowRoutines<double, double> in_double;

  template <class Stored, class T>
  const auto& of() const {
    if constexpr (std::is_same_v<T, float>) {
      return in_float;
    } else if constexpr (std::is_same_v<Stored, float>) {
      return widened;
    } else {
      return in_double;
    }
  }

  static const StoredRowTable baseline, avx2, avx512;
};

}  // namespace fastml::simd
