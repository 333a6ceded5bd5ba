// What TRIM (Jagielski et al. 2018) asks of each row: how badly it fits, and how far out it lies.
// Rows are centred before any product, so columns far from the origin lose no digits.
#pragma once

#include <span>

#include "base/matrix.hpp"

namespace fastml::trim {

// Predicts offset + (row - centre) . weights.
struct CentredLine {
  std::span<const double> centre;
  std::span<const double> weights;
  double offset;
};

// out[i] = y[i] - prediction for row i, or the square of that.
template <class T>
void residuals(MatrixView<const T> x, std::span<const double> y, const CentredLine& line,
               bool squared, std::span<double> out);

// out[i] = |(row i - centre) * basis|^2. With basis * basis' the inverse of the penalised scatter
// matrix, that is the row's leverage.
template <class T>
void squared_lengths(MatrixView<const T> x, std::span<const double> centre,
                     MatrixView<const double> basis, std::span<double> out);

// out[i] = the number of columns in which row i lies outside [low, high].
template <class T>
void count_outside(MatrixView<const T> x, std::span<const double> low, std::span<const double> high,
                   std::span<double> out);

}  // namespace fastml::trim
