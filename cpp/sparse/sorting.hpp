#pragma once

#include <cstdint>
#include <span>

#include "base/index.hpp"

namespace fastml::sparse {

// Copies unchecked CSR rows with their columns in order. Returns whether the copy is canonical,
// which it is not if the offsets are malformed, or a column is out of range or repeats in its row.
template <class T>
bool sort_rows(std::span<const std::int32_t> row_starts, std::span<const std::int32_t> columns,
               const T* values, Index cols, std::int32_t* sorted_columns, T* sorted_values);

}  // namespace fastml::sparse
