// The vector routines of k-means, which find each row's nearest centre from few distances.
//
// Centres stand in slots, and consecutive slots form groups. A row keeps an upper bound on the
// distance to its centre and, per group, a lower bound on the distance to the group's other
// centres. When centres move, the triangle inequality loosens the bounds by as much. One group
// gives the method of Hamerly (2010), groups of one that of Elkan (2003), and the rest Yinyang
// (Ding et al. 2015).
#pragma once

#include <cstdint>

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::cluster {

// A computed squared distance D is within relative * D + absolute of the true one.
template <class T>
struct Rounding {
  T relative;
  T absolute;
};

template <class T>
struct CentreLayout {
  Index features;
  Index slots;       // whole vectors and whole groups; spare ones are infinitely far away
  const T* by_slot;  // rows, padded with zeros to whole vectors
  Index slot_stride;
  const T* by_feature;  // the transpose
  Index feature_stride;
};

template <class T>
struct Bounds {
  Index groups;
  Index group_size;  // 1, or whole vectors
  Index stride;      // of `lower`: 1, or whole vectors padded with infinity
  T* lower;
  T* upper;
  std::int32_t* slot;  // of each row's centre
};

// Room for one row's work: a value per slot, and a value and an index per group and one more.
template <class T>
struct RowScratch {
  T* distances;
  T* minima;
  std::int32_t* groups;
};

template <class T>
struct BoundRoutines {
  // Loosens the bounds of rows [begin, end) by how far each slot and each group has moved. Lists
  // the rows whose centre is now in doubt, and returns their number.
  Index (*loosen)(const Bounds<T>& bounds, const T* slot_drift, const T* group_drift, Index begin,
                  Index end, Index* doubtful);

  // Settles the listed dense rows from the groups that their bounds leave open. Rows with a close
  // call, or so many open groups that a tile is faster, stay in the list; returns their number.
  Index (*refine)(const Bounds<T>& bounds, const CentreLayout<T>& centres, Rounding<T> rounding,
                  const T* rows, Index row_stride, Index* doubtful, Index count,
                  const RowScratch<T>& scratch);

  // Sets a row's slot and bounds from its squared distances to all slots, and returns true. On a
  // close call it returns false, and `limit` is the distance above which no slot can win.
  bool (*settle)(const Bounds<T>& bounds, Index row, const T* distances, Index slots,
                 Rounding<T> rounding, T* limit);

  // out[slot] = offset + norms[slot] - 2 row . centre, for a sparse row.
  void (*sparse_distances)(const CentreLayout<T>& centres, const T* norms, T offset,
                           const T* values, const std::int32_t* columns, Index size, T* out);

  // Sets `sum` to a row's squared length, and `error` to what rounding took from it.
  void (*compensated_norm)(const T* row, Index count, double* sum, double* error);

  // sum += weight * (row - origin). Returns the squared length of row - origin.
  double (*add_row)(double* sum, double weight, const T* row, const double* origin, Index count);
};

struct BoundTable : simd::PerType<BoundRoutines> {
  static const BoundTable baseline, avx2, avx512;
};

}  // namespace fastml::cluster
