#pragma once

#include <span>

#include "base/index.hpp"

namespace fastml::pairwise {

// Scales each row to length 1, but for a row of zeros. Row i is the values from starts[i] to
// starts[i + 1], so the matrix may be dense or sparse.
template <class T>
void unit_rows(const T* values, std::span<const Index> starts, T* out, bool* is_zero);

}  // namespace fastml::pairwise
