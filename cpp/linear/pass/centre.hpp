#pragma once

#include <span>

#include "base/matrix.hpp"

namespace fastml::linear {

// About the mean of each column, or the median of the rows in `sample` where outliers have dragged
// the mean. T holds each value exactly, so that float32 rows can be centred in float32.
template <class T>
void robust_centre(MatrixView<const T> x, std::span<const double> weights,
                   std::span<const Index> sample, std::span<double> centre);

}  // namespace fastml::linear
