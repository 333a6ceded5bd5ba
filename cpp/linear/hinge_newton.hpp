// The problem of dual_descent.hpp by Newton's method, for few columns of any scale.
//
// The squared hinge is piecewise quadratic, so exact line searches end at its optimum after a few
// steps (Keerthi and DeCoste 2005). The hinge is reached through a sequence of such problems, by
// the method of multipliers (Yan and Li 2020). In both, a row's multiplier is
//
//   clamp(base + stiffness * (1 - margin), 0, limit),
//
// and the row has curvature while that is strictly between its bounds.
#pragma once

#include "linear/dual_descent.hpp"

namespace fastml::linear {

// As descend_dual(), with steps for epochs. Only the duality gap ends it.
template <class Rows>
DualResult minimise_hinge(Rows x, const DualProblem& problem, std::span<double> w);

}  // namespace fastml::linear
