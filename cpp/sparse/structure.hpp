#pragma once

#include <span>

#include "base/index.hpp"

namespace fastml::sparse {

// Whether these are the indices of CSR rows whose columns are in range, ascending and distinct.
template <class Start, class Column>
bool is_canonical(std::span<const Start> row_starts, std::span<const Column> columns, Index cols);

}  // namespace fastml::sparse
