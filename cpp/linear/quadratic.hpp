// Convex quadratics as coordinate descent sees them: a current point that moves one axis at a time.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/matrix.hpp"

namespace fastml::linear {

class Quadratic {
 public:
  virtual ~Quadratic() = default;
  virtual double slope(Index j) const = 0;
  virtual void move(Index j, double step) = 0;
  // About how many operations slope(j) takes, and likewise an entry of the Hessian.
  virtual double slope_cost() const = 0;
  virtual double move_cost() const { return slope_cost(); }
  // The Hessian's entries in row j and these columns.
  virtual std::vector<double> hessian_entries(Index j, std::span<const Index> others) const = 0;
  // How many numbers describe the Hessian.
  virtual double n_stored() const = 0;

  // The Hessian's diagonal.
  std::vector<double> curvatures;
};

std::unique_ptr<Quadratic> stored_quadratic(MatrixView<const double> hessian,
                                            std::span<const double> gradient);

// The Hessian is (X - means)' diag(weights) (X - means). Each row of `columns` is a column of X,
// and `means` are zeros or their weighted means.
template <class Columns>
std::unique_ptr<Quadratic> column_quadratic(Columns columns, std::span<const double> weights,
                                            std::span<const double> means,
                                            std::span<const double> gradient);

// The Hessian of the softmax loss. `chances` has a row per class, and coordinates go by class.
template <class Columns>
std::unique_ptr<Quadratic> softmax_quadratic(Columns columns, std::span<const double> weights,
                                             MatrixView<const double> chances,
                                             std::span<const double> gradient);

}  // namespace fastml::linear
