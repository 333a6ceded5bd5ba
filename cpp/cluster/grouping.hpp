#pragma once

#include <cstdint>
#include <vector>

#include "base/matrix.hpp"

namespace fastml::cluster {

// An order of the points in which each run of `group_size` lies close together.
std::vector<std::int32_t> order_in_groups(MatrixView<const double> points, Index group_size);

}  // namespace fastml::cluster
