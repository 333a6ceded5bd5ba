#include "svm/solver.hpp"

#include <cmath>
#include <limits>

#include "base/thread_limit.hpp"
#include "svm/working_set.hpp"

namespace fastml::svm {
namespace {

constexpr Index kPlacesPerItem = 4096;
// With fewer, the threads would spend each short round waiting for one another.
constexpr Index kMinVariablesPerThread = 512;
// A round ends once it has cut the violation to this share: the variables outside it must move too.
constexpr double kRoundReduction = 0.05;
// Retiring fewer variables than this share does not repay laying out the columns again.
constexpr double kMinRetiredShare = 0.2;
// A long solve looks at the retired variables after this many steps a variable, so that it does not
// polish the wrong problem.
constexpr Index kStepsBetweenRestores = 20;
// Residuals are known no better than this share of their largest term.
constexpr double kResolution = 4 * std::numeric_limits<double>::epsilon();
// The share of the tolerance that rounding the kernel's entries may spend.
constexpr double kRoundingShare = 0.25;

struct Extremes {
  double gain = -INFINITY;  // the largest
  double loss = INFINITY;   // the smallest

  double violation() const { return gain - loss; }
};

Extremes find_extremes(const DualState& state) {
  return parallel_sum(
      state.active(), kPlacesPerItem, threads_for(state.active()),
      [&](Range places, int) {
        Extremes found;
        bool finite = true;
        for (Index place = places.begin; place < places.end; ++place) {
          found.gain = std::max(found.gain, state.gain(place));
          found.loss = std::min(found.loss, state.loss(place));
          finite &= std::isfinite(state.residual(place));
        }
        require_finite_kernel(finite);
        return found;
      },
      [](Extremes& left, const Extremes& right) {
        left = {std::max(left.gain, right.gain), std::min(left.loss, right.loss)};
      });
}

// Retires the variables that form a violating pair with no other.
void shrink(DualState& state, Extremes extremes) {
  const Index active = state.active();
  std::vector<char> keep(active);
  const Index kept = parallel_sum(
      active, kPlacesPerItem, threads_for(active),
      [&](Range places, int) {
        Index count = 0;
        for (Index at = places.begin; at < places.end; ++at) {
          const bool may_rise = state.gain(at) >= extremes.loss;
          const bool may_fall = state.loss(at) <= extremes.gain;
          count += keep[at] = may_rise | may_fall;
        }
        return count;
      },
      [](Index& left, Index right) { left += right; });
  if (active - kept >= kMinRetiredShare * active) state.retire(keep);
}

// At the optimum the gain of every free variable is the intercept. With none, any value between
// the extremes is optimal.
double find_intercept(const DualState& state, Extremes extremes) {
  const double middle = extremes.gain / 2 + extremes.loss / 2;
  double sum = 0;
  Index count = 0;
  for (Index place = 0; place < state.active(); ++place) {
    if (!state.is_free(state.variable_at(place))) continue;
    sum += state.gain(place) - middle;
    ++count;
  }
  return count > 0 ? middle + sum / count : middle;
}

DualSolution solve_in_rounds(const pairwise::KernelMatrix& kernel, const DualProblem& problem,
                             const SolverOptions& options) {
  const ThreadLimit limit(problem.size() / kMinVariablesPerThread + 1);
  DualState state(kernel, problem, options.cache_bytes);
  WorkingSet working_set(kernel, problem);
  Index steps = 0, restored_at = 0;
  bool stalled = false, shrinking = options.shrinking;
  while (true) {
    check_cancelled();
    const Extremes extremes = find_extremes(state);
    const double noise =
        kResolution * std::max(working_set.largest_term(),
                               std::min(std::abs(extremes.gain), std::abs(extremes.loss)));
    const double tolerance = std::max(options.tolerance, noise);
    const bool finished = extremes.violation() < tolerance || stalled || steps >= options.max_steps;

    if (!state.all_active() &&
        (finished || steps - restored_at > kStepsBetweenRestores * problem.size())) {
      state.restore();
      restored_at = steps;
      // A stall among some variables may not be one among all.
      if (std::exchange(stalled, false)) shrinking = false;
    } else if (finished) {
      const Outcome outcome = std::max(extremes.violation(), noise) < options.tolerance
                                  ? Outcome::converged
                              : steps >= options.max_steps ? Outcome::out_of_steps
                                                           : Outcome::out_of_precision;
      return {state.coefficients(), find_intercept(state, extremes), steps, outcome};
    } else {
      if (shrinking && steps > 0) shrink(state, extremes);
      working_set.choose(state);
      const double goal = working_set.holds_all_active(state)
                              ? tolerance
                              : std::max(tolerance, kRoundReduction * extremes.violation());
      const Index taken = working_set.optimise(state, goal, options.max_steps - steps);
      stalled = taken == 0;
      steps += taken;
    }
  }
}

}  // namespace

// The cache takes half the memory if entries are rounded to steps that 32 bits can count. That
// moves a residual by at most half a step times |b|_1, and so the violation by a whole one. The
// solver makes up for it with a lower tolerance.
DualSolution solve(const pairwise::KernelMatrix& kernel, const DualProblem& problem,
                   const SolverOptions& options) {
  if (kernel.entry_cost() < kMinCachedCost || is_one_working_set(kernel, problem.size())) {
    return solve_in_rounds(kernel, problem, options);
  }
  double largest_norm = 0;
  for (Index i = 0; i < problem.size(); ++i)
    largest_norm += std::max(-problem.lower[i], problem.upper[i]);
  const double step = std::exp2(std::ceil(std::log2(kernel.largest_entry(problem.rows))) - 30);
  const double error = step * largest_norm;
  if (!(std::isnormal(step * 0x1p53) && std::isnormal(step) &&
        error <= kRoundingShare * options.tolerance)) {
    return solve_in_rounds(kernel, problem, options);
  }
  pairwise::KernelMatrix rounded = kernel;
  rounded.link.step = step;
  SolverOptions stricter = options;
  stricter.tolerance -= error;
  return solve_in_rounds(rounded, problem, stricter);
}

}  // namespace fastml::svm
