// Sequential minimal optimisation of a few coefficients whose kernel matrix is at hand, with the
// second-order choice of pairs of Fan, Chen and Lin (2005). svm/solver.hpp states the problem.
#pragma once

#include <cstdint>

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

// A multiple of every level's vector width.
inline constexpr Index kSmoPadding = 8;

// Every array, and every row of the kernel, is padded to `size` with coefficients that cannot move.
struct Subproblem {
  Index size;  // a multiple of kSmoPadding
  const double* kernel;
  Index kernel_stride;
  const double* diagonal;
  const double* lower;
  const double* upper;
  double epsilon;
  double* coefficients;
  double* residuals;
  double* rise_offsets;
  double* fall_offsets;
};

// What raising a coefficient gains, per unit, is its residual plus this.
static constexpr double rise_offset(double coefficient, double upper, double epsilon) {
  return coefficient >= upper ? -__builtin_inf() : coefficient < 0 ? epsilon : -epsilon;
}

// What lowering a coefficient loses, per unit, is its residual plus this.
static constexpr double fall_offset(double coefficient, double lower, double epsilon) {
  return coefficient <= lower ? __builtin_inf() : coefficient > 0 ? -epsilon : epsilon;
}

struct SmoRoutines {
  // Moves pairs until the violation is below `tolerance` or rounding allows no step. Returns the
  // steps.
  Index (*optimise)(const Subproblem& problem, double tolerance, Index max_steps);
  // values -= weights[i] * rows[i], in order of i.
  void (*subtract_rows)(double* values, Index width, const double* const* rows,
                        const double* weights, Index count);
  // Between multiples of `step` and how many steps they are.
  void (*to_steps)(const double* values, double step, std::int32_t* out, Index count);
  void (*from_steps)(const std::int32_t* steps, double step, double* out, Index count);

  static const SmoRoutines baseline, avx2, avx512;
};

}  // namespace fastml::simd
