#include "linear/descent.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.hpp"

namespace fastml::linear {
namespace {

// Sweeps between two extrapolations, and how many such runs make a round.
constexpr Index kRunSweeps = 5;
constexpr Index kRunsPerRound = 4;
// A round admits as many coordinates as are non-zero, and at least this many.
constexpr Index kMinAdmitted = 32;
// A round ends when a sweep gains less than this share of what its start promised.
constexpr double kRoundProgress = 1e-4;
// Rounds near the optimum are cheap, so the gap is taken this far below its goal...
constexpr double kExtraAccuracy = 1e-2;
// ...unless that takes more rounds than this after the goal is met, or this after the tolerance.
constexpr Index kRoundsPastGoal = 3;
constexpr Index kRoundsPastTolerance = 20;
// A gap below this share of the value at zero is rounding error.
constexpr double kLeastGap = 1e-13;
// An exact solve of this many operations is worth it whatever the sweeps have cost.
constexpr double kCheapSolve = 1e5;
// The gap is about the square of the error, so it cannot show the digits that a tolerance below
// this share of the value at zero asks for. An exact solve of this many operations gives them.
constexpr double kFineTolerance = 1e-9;
constexpr double kFinishingSolve = 1e8;
// A zero coordinate whose slope is below this share of its penalty sits out a Newton step.
constexpr double kNearlyMoving = 0.5;
// A square of this many entries is small enough to factorise, whatever the size of the Hessian.
constexpr double kSmallSquare = 1 << 18;
constexpr Index kSlopesPerItem = 256;
constexpr Index kMovesPerPoll = 16;

}  // namespace

Descent::Descent(Quadratic& quadratic, Penalty penalty, std::span<const double> origin,
                 std::span<const double> gradient, double value)
    : quadratic_(quadratic),
      penalty_(penalty),
      point_(origin.begin(), origin.end()),
      value_(value),
      first_value_(value),
      candidates_(origin.size()),
      slopes_(gradient.begin(), gradient.end()) {
  std::iota(candidates_.begin(), candidates_.end(), 0);
  for (const Index j : candidates_) {
    if (quadratic.curvatures[j] == 0) slopes_[j] = 0;
  }
}

// Returns the change in the objective.
double Descent::move(Index j, double to, double slope) {
  const double from = point_[j], step = to - from;
  if (step == 0) return 0;
  const double change = step * (slope + 0.5 * quadratic_.curvatures[j] * step);
  quadratic_.move(j, step);
  point_[j] = to;
  value_ += change;
  return change + l1(j) * (std::abs(to) - std::abs(from)) + 0.5 * l2(j) * step * (to + from);
}

void Descent::move_to(std::span<const double> point) {
  for (Index j = 0; j < std::ssize(point); ++j) {
    if (point[j] != point_[j]) move(j, point[j], quadratic_.slope(j));
  }
  refresh_slopes();
}

void Descent::refresh_slopes() {
  const Index size = std::ssize(candidates_);
  parallel_blocks(size, kSlopesPerItem, threads_for(size * quadratic_.slope_cost()),
                  [&](Range range, int) {
                    for (Index at = range.begin; at < range.end; ++at) {
                      const Index j = candidates_[at];
                      slopes_[j] = quadratic_.curvatures[j] > 0 ? quadratic_.slope(j) : 0;
                    }
                  });
}

// The size of the smallest subgradient.
double Descent::violation(Index j) const {
  const double slope = slopes_[j] + l2(j) * point_[j];
  if (point_[j] != 0) return std::abs(slope + std::copysign(l1(j), point_[j]));
  return std::max((penalty_.positive ? -slope : std::abs(slope)) - l1(j), 0.0);
}

// What all coordinates would gain if each could move alone.
double Descent::promised_decrease() const {
  double sum = 0;
  for (const Index j : candidates_) {
    const double excess = violation(j), curvature = quadratic_.curvatures[j] + l2(j);
    if (excess == 0) continue;
    sum += curvature > 0 ? 0.5 * excess * excess / curvature : excess * std::abs(point_[j]);
  }
  return sum;
}

// The L2 penalty counts as extra rows, and the dual point is the residual scaled to be feasible.
double Descent::duality_gap() const {
  double squares = 2 * value_, alignment = 0, norm = 0, steepest = 0, violations = 0;
  for (const Index j : candidates_) {
    const double slope = slopes_[j] + l2(j) * point_[j];
    squares += l2(j) * point_[j] * point_[j];
    alignment += slope * point_[j];
    norm += std::abs(point_[j]);
    steepest = std::max(steepest, penalty_.positive ? -slope : std::abs(slope));
    violations += violation(j) * violation(j);
  }
  const double scale = steepest > l1(0) ? l1(0) / steepest : 1;
  const double gap = 0.5 * squares * (1 - scale) * (1 - scale) + l1(0) * norm + scale * alignment;
  // Without an L1 penalty no scaling is feasible. Strong convexity then gives a bound.
  if (l2(0) > 0) return std::clamp(gap, 0.0, 0.5 * violations / l2(0));
  return l1(0) > 0 ? std::max(gap, 0.0) : promised_decrease();
}

// Returns the decrease of the objective.
double Descent::sweep(std::span<const Index> coordinates) {
  double decrease = 0;
  Index visited = 0;
  for (const Index j : coordinates) {
    if (++visited % kMovesPerPoll == 0 && quadratic_.slope_cost() > kCheapSolve) check_cancelled();
    const double curvature = quadratic_.curvatures[j];
    const double slope = curvature > 0 ? quadratic_.slope(j) : 0;
    const double pull = curvature * point_[j] - slope;
    const double excess = (penalty_.positive ? pull : std::abs(pull)) - l1(j);
    if (curvature == 0 && l1(j) == 0 && l2(j) == 0) continue;
    decrease -= move(j, excess > 0 ? std::copysign(excess, pull) / (curvature + l2(j)) : 0, slope);
  }
  sweep_work_ += coordinates.size() * (quadratic_.slope_cost() + quadratic_.move_cost());
  return decrease;
}

// Moves there if that lowers the objective.
bool Descent::try_point(std::span<const Index> coordinates, std::vector<double> values) {
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return false;
  const auto exchange = [&] {
    double change = 0;
    for (std::size_t at = 0; at < values.size(); ++at) {
      const Index j = coordinates[at];
      const double from = point_[j];
      if (values[at] != from) change += move(j, values[at], quadratic_.slope(j));
      values[at] = from;
    }
    return change;
  };
  if (exchange() <= 0) return true;
  exchange();
  return false;
}

// `history` holds the coordinates' values before the first sweep of a run and after each.
void Descent::extrapolate(std::span<const Index> coordinates, const std::vector<double>& history) {
  const Index size = std::ssize(coordinates);
  std::vector<double> products(kRunSweeps * kRunSweeps), shares(kRunSweeps, 1.0), values(size);
  for (Index at = 0; at < size; ++at) {
    const auto step = [&](Index s) {
      return history[(s + 1) * size + at] - history[s * size + at];
    };
    const double curvature = quadratic_.curvatures[coordinates[at]];
    for (Index s = 0; s < kRunSweeps; ++s) {
      for (Index t = 0; t <= s; ++t) products[s * kRunSweeps + t] += curvature * step(s) * step(t);
    }
  }
  Cholesky(products, kRunSweeps).solve(shares);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (Index at = 0; at < size; ++at) {
    const Index j = coordinates[at];
    for (Index s = 0; s < kRunSweeps; ++s) {
      values[at] += shares[s] / total * history[(s + 1) * size + at];
    }
    if ((l1(j) > 0 || penalty_.positive) && values[at] * point_[j] <= 0) values[at] = 0;
  }
  try_point(coordinates, std::move(values));
}

void Descent::forget_factor() {
  factor_ = {};
  factorised_.clear();
}

void Descent::unfactorise(Index position) {
  factor_.remove(position);
  factorised_.erase(factorised_.begin() + position);
}

// Brings the factor up to date, unless that costs more than the sweeps have.
bool Descent::factorise_support() {
  std::vector<Index> support;
  std::ranges::copy_if(candidates_, std::back_inserter(support),
                       [&](Index j) { return point_[j] != 0 && quadratic_.curvatures[j] > 0; });
  const double size = support.size(), before = factorised_.size();
  if (size == 0 || size * size > std::max(quadratic_.n_stored(), kSmallSquare)) return false;
  const double kept = std::ranges::count_if(factorised_, [&](Index j) { return point_[j] != 0; });
  const auto build_cost = [&](double n) { return n * n * (n / 6 + quadratic_.slope_cost() / 2); };
  const double removal_cost = (before - kept) * before * before;
  const double cost = build_cost(size) - std::max(build_cost(kept) - removal_cost, 0.0);
  if (cost + size * size > sweep_work_ + kCheapSolve) return false;

  if (removal_cost > build_cost(kept)) forget_factor();
  std::vector<bool> is_factorised(point_.size());
  for (Index a = std::ssize(factorised_) - 1; a >= 0; --a) {
    check_cancelled();
    is_factorised[factorised_[a]] = true;
    if (point_[factorised_[a]] == 0) unfactorise(a);
  }
  // Small coordinates are the likeliest to leave, and the last rows are the cheapest to remove.
  std::erase_if(support, [&](Index j) { return is_factorised[j]; });
  std::ranges::stable_sort(support, std::greater(), [&](Index j) {
    return point_[j] * point_[j] * quadratic_.curvatures[j];
  });
  for (const Index j : support) {
    factorised_.push_back(j);
    std::vector<double> row = quadratic_.hessian_entries(j, factorised_);
    row.back() = quadratic_.curvatures[j] + l2(j);
    factor_.append(std::move(row));
  }
  return true;
}

// Newton's step on the support. Where it would change a sign, it stops at zero, drops that
// coordinate and goes on with the others. Returns whether the step was taken.
bool Descent::solve_on_support() {
  if (!factorise_support()) return false;
  sweep_work_ = 0;
  const std::vector<Index> support = factorised_;
  const Index size = std::ssize(support);
  std::vector<double> values(size), downhill(size), step;
  for (Index a = 0; a < size; ++a) {
    const Index j = support[a];
    values[a] = point_[j];
    downhill[a] = -quadratic_.slope(j) - l2(j) * point_[j] - std::copysign(l1(j), point_[j]);
  }
  std::vector<Index> free(size);
  std::iota(free.begin(), free.end(), 0);
  while (!free.empty()) {
    check_cancelled();
    step = downhill;
    factor_.solve(step);
    double length = 1;
    Index blocking = -1;
    for (Index a = 0; a < std::ssize(free); ++a) {
      const double value = values[free[a]];
      const bool has_kink = l1(support[free[a]]) > 0 || penalty_.positive;
      if (has_kink && step[a] * point_[support[free[a]]] < 0 && -value / step[a] < length) {
        length = std::max(-value / step[a], 0.0);
        blocking = a;
      }
    }
    for (Index a = 0; a < std::ssize(free); ++a) {
      values[free[a]] += length * step[a];
      downhill[a] *= 1 - length;
    }
    if (blocking < 0) break;
    values[free[blocking]] = 0;
    unfactorise(blocking);
    free.erase(free.begin() + blocking);
    downhill.erase(downhill.begin() + blocking);
  }
  return try_point(support, std::move(values));
}

// Needs fresh slopes, and leaves them fresh.
void Descent::run_round(double enough) {
  std::vector<Index> working;
  std::vector<std::pair<double, Index>> waiting;
  for (const Index j : candidates_) {
    if (point_[j] != 0) {
      working.push_back(j);
    } else if (const double excess = violation(j); excess > 0) {
      waiting.emplace_back(-excess * excess / (quadratic_.curvatures[j] + l2(j)), j);
    }
  }
  const Index admitted = std::min(std::ssize(waiting), std::max(std::ssize(working), kMinAdmitted));
  std::ranges::nth_element(waiting, waiting.begin() + admitted);
  for (Index at = 0; at < admitted; ++at) working.push_back(waiting[at].second);
  std::ranges::sort(working);

  // While many wait outside, accuracy inside is wasted.
  const Index runs = admitted < std::ssize(waiting) ? 1 : kRunsPerRound;
  bool settled = false;
  std::vector<double> history;
  for (Index run = 0; run < runs && !settled; ++run) {
    history.clear();
    for (Index s = 0; s <= kRunSweeps && !settled; ++s) {
      check_cancelled();
      if (s > 0) settled = sweep(working) <= enough;
      for (const Index j : working) history.push_back(point_[j]);
    }
    if (solve_on_support()) break;
    if (!settled) extrapolate(working, history);
  }
  refresh_slopes();
}

double Descent::objective() const {
  double sum = value_;
  for (const Index j : candidates_) {
    sum += l1(j) * std::abs(point_[j]) + 0.5 * l2(j) * point_[j] * point_[j];
  }
  return sum;
}

DescentResult Descent::close_gap(double level, double tolerance, Index max_rounds) {
  if (level * penalty_.l2[0] != l2(0)) forget_factor();
  level_ = level;
  DescentResult result{0, duality_gap()};
  Index past_goal = 0, past_tolerance = 0;
  while (result.rounds < max_rounds) {
    // The tolerance follows the size of the target, and could exceed all that a close fit leaves.
    const double left = first_value_ > 0 ? objective() / first_value_ : 1;
    const double goal = std::min(tolerance, std::max(left * tolerance, kLeastGap * first_value_));
    if (result.gap <= (result.rounds > 0 ? kExtraAccuracy * goal : 0)) break;
    // The gap may rise in a round, so patience can end only where it is within the tolerance.
    if (result.gap <= goal && ++past_goal > kRoundsPastGoal) break;
    if (result.gap <= tolerance && ++past_tolerance > kRoundsPastTolerance) break;
    run_round(kRoundProgress * promised_decrease());
    result = {result.rounds + 1, duality_gap()};
  }
  const bool wants_digits = result.gap <= tolerance && tolerance < kFineTolerance * first_value_;
  // No work is left over if the last round ended with such a solve.
  if (wants_digits && result.rounds > 0 && sweep_work_ > 0) {
    sweep_work_ += kFinishingSolve;
    solve_on_support();
    sweep_work_ = 0;
    refresh_slopes();
    result.gap = std::min(result.gap, duality_gap());
  }
  return result;
}

DescentResult Descent::reduce_violation(double factor, Index max_rounds) {
  // Any that turn out to be needed are admitted by the caller's next step.
  std::erase_if(candidates_, [&](Index j) {
    return point_[j] == 0 && std::abs(slopes_[j]) < kNearlyMoving * l1(j);
  });
  DescentResult result{0, promised_decrease()};
  const double goal = factor * factor * result.gap;
  while (result.rounds < max_rounds && result.gap > goal) {
    run_round(0.1 * goal);
    result = {result.rounds + 1, promised_decrease()};
  }
  return result;
}

}  // namespace fastml::linear
