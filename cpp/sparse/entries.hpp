// The loops over stored entries behind sparse products. Sums are taken in double.
#pragma once

#include <cstdint>

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::sparse {

// Some CSR rows. Their columns may come in any order, and more than once.
template <class T>
struct Entries {
  const T* values;
  const std::int32_t* columns;
  const Index* row_starts;
  Index rows;
  std::uint32_t cols;
};

// A dense matrix in either memory order, with a row for each column of the sparse one.
template <class F>
struct Factors {
  const F* data;
  Index cols;
  Index row_stride;
  Index col_stride;
};

// Each gives up, and returns false, at a column that is out of range.
template <class T>
struct EntryRoutines {
  // out = rows * factors, with the same bits for both memory orders
  bool (*times)(const Entries<T>&, const Factors<double>&, double* out);
  bool (*times_float)(const Entries<T>&, const Factors<float>&, double* out);
  // sums += rows' * factors; both have `count` columns
  bool (*add_transposed)(const Entries<T>&, const double* factors, Index count, double* sums);
};

inline constexpr Index kRankPadding = 16;

struct EntryTable : simd::PerType<EntryRoutines> {
  // How many columns are not above the one before.
  Index (*count_falls)(const std::int32_t* columns, Index count);
  // How many of the `count` columns are below each. Both arrays have room for kRankPadding more.
  void (*rank)(const std::int32_t* columns, Index count, std::int32_t* ranks);

  static const EntryTable baseline, avx2, avx512;
};

}  // namespace fastml::sparse
