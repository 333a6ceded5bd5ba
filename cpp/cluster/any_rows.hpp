#pragma once

#include <span>
#include <type_traits>
#include <variant>

#include "base/matrix.hpp"

namespace fastml::cluster {

using AnyRows = std::variant<MatrixView<const float>, MatrixView<const double>, CsrView<float>,
                             CsrView<double>>;

template <class Rows>
inline constexpr bool kIsDense = !std::is_same_v<Rows, CsrView<typename Rows::Value>>;

// The values that an average row holds.
template <class Rows>
double row_length(const Rows& rows) {
  if constexpr (kIsDense<Rows>) {
    return rows.cols;
  } else {
    return 1.0 + rows.stored() / (rows.rows + 1.0);
  }
}

// One weight per row, or none if all are 1.
struct Weights {
  std::span<const double> values;

  double operator[](Index i) const { return values.empty() ? 1.0 : values[i]; }
};

}  // namespace fastml::cluster
