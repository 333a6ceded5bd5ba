// The caller's data, which is read one minibatch at a time and converted on the way.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <variant>

#include "base/matrix.hpp"

namespace fastml::network {

using Rows = std::variant<MatrixView<const float>, MatrixView<const double>,
                          MatrixView<const std::uint8_t>, CsrView<float>, CsrView<double>>;

inline Index row_count(const Rows& rows) {
  return std::visit([](const auto& view) { return view.rows; }, rows);
}

template <class T>
void read_row(const Rows& rows, Index row, T* to) {
  std::visit(
      [&](const auto& view) {
        if constexpr (requires { view.row_starts; }) {
          const auto stored = view.row(row);
          std::fill_n(to, view.cols, T{0});
          for (Index at = 0; at < stored.size; ++at) to[stored.columns[at]] = stored.values[at];
        } else {
          std::copy_n(view.row(row), view.cols, to);
        }
      },
      rows);
}

struct Inputs {
  Rows rows;
  // The real steps of each sequence, after which it holds zeros. Empty if all are real.
  std::span<const Index> lengths;
};

// Which rows make a batch: order[range], or the range itself if there is no order.
struct Selection {
  Range range;
  const Index* order = nullptr;

  Index size() const { return range.size(); }
  Index operator[](Index i) const { return order ? order[range.begin + i] : range.begin + i; }
};

}  // namespace fastml::network
