#pragma once

#include "base/index.hpp"

namespace fastml::pairwise {

// What turns a folded pair of rows, v, into a kernel value or a distance.
enum class LinkKind {
  identity,
  root,   // sqrt(v)
  decay,  // exp(-gamma v)
  power,  // (gamma v + coef0)^degree
  tanh,   // tanh(gamma v + coef0)
};

struct Link {
  LinkKind kind = LinkKind::identity;
  double gamma = 0;
  double coef0 = 0;
  Index degree = 0;
  // If positive, a power of two to whose multiples the results are rounded.
  double step = 0;
};

}  // namespace fastml::pairwise
