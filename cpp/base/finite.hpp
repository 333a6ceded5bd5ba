#pragma once

#include <span>

namespace fastml {

struct NonFinite {
  bool nan = false;
  bool infinity = false;
};

template <class T>
NonFinite find_non_finite(std::span<const T> values);

}  // namespace fastml
