// The vector routines of hierarchical clustering. Arrays are readable up to whole vectors.
#pragma once

#include "base/index.hpp"

namespace fastml::cluster {

struct Nearest {
  double cost = __builtin_inf();
  Index slot = -1;
};

struct NearestTable {
  // Turns squared distances into Ward's costs, distance / (own + inverse_sizes[i]), and replaces
  // `best` by the first that is lower, as slot first + i.
  void (*ward)(double* distances, const double* inverse_sizes, double own, Index first, Index count,
               Nearest* best);
  // Lowers to_tree[i] to distances[i], noting `source` where it does, and updates `best` from
  // `to_tree`.
  void (*relax)(const double* distances, double* to_tree, Index* sources, Index source, Index first,
                Index count, Nearest* best);

  static const NearestTable baseline, avx2, avx512;
};

}  // namespace fastml::cluster
