#include "svm/smo.hpp"

#include "simd/vector.hpp"

namespace fastml::simd {
namespace {

using V = Vec<double>;
constexpr int kWide = kLanes<double>;
// Stands in for a curvature that is not positive, as with duplicate rows or an indefinite kernel.
constexpr double kFlatCurvature = 1e-12;

struct Choice {
  double value;
  Index index;  // negative if there was no number to choose
};

// The largest value of consecutive vectors. Ties go to the last, as they do in LIBSVM, so that a
// small problem takes the same steps there and here.
class Largest {
 public:
  FASTML_INLINE Largest() {
    for (int lane = 0; lane < kWide; ++lane) next_[lane] = lane;
  }

  FASTML_INLINE void add(V values) {
    indices_ = values >= best_ ? next_ : indices_;
    best_ = max(values, best_);
    next_ += kWide;
  }

  FASTML_INLINE Choice choice() const {
    const double value = reduce_max(best_);
    return {value, static_cast<Index>(reduce_max(best_ == value ? indices_ : broadcast(-1.0)))};
  }

 private:
  V best_ = broadcast(-kInfinity<double>);
  V indices_ = broadcast(-1.0);
  V next_{};
};

// Takes two rows' changes out of the residuals, and finds the coefficient that gains most by
// rising.
FASTML_INLINE Choice update_and_choose_riser(const Subproblem& p, const double* first,
                                             double first_change, const double* second,
                                             double second_change) {
  Largest gain;
  for (Index at = 0; at < p.size; at += kWide) {
    const V residuals = load(p.residuals + at) - first_change * load(first + at) -
                        second_change * load(second + at);
    store(p.residuals + at, residuals);
    gain.add(residuals + load(p.rise_offsets + at));
  }
  return gain.choice();
}

// The partner whose fall improves the objective most, and as its value the violation of the
// problem.
FASTML_INLINE Choice choose_faller(const Subproblem& p, Choice riser, const double* row) {
  Largest improvement;
  V violation{};
  const double own = p.diagonal[riser.index];
  for (Index at = 0; at < p.size; at += kWide) {
    const V slope = max(riser.value - (load(p.residuals + at) + load(p.fall_offsets + at)), V{});
    const V curvature = own + load(p.diagonal + at) - 2 * load(row + at);
    violation = max(slope, violation);
    improvement.add(slope * slope / (curvature > 0 ? curvature : broadcast(kFlatCurvature)));
  }
  const Choice best = improvement.choice();
  return {reduce_max(violation), best.value > 0 ? best.index : -1};
}

FASTML_INLINE void set_coefficient(const Subproblem& p, Index i, double value) {
  p.coefficients[i] = value;
  p.rise_offsets[i] = rise_offset(value, p.upper[i], p.epsilon);
  p.fall_offsets[i] = fall_offset(value, p.lower[i], p.epsilon);
}

Index optimise(const Subproblem& problem, double tolerance, Index max_steps) {
  // A copy, which the compiler knows that no store can change.
  const Subproblem p = problem;
  Choice riser = update_and_choose_riser(p, p.kernel, 0, p.kernel, 0);
  Index steps = 0;
  for (; steps < max_steps && riser.index >= 0; ++steps) {
    const Index i = riser.index;
    const double* row = p.kernel + i * p.kernel_stride;
    const auto [violation, j] = choose_faller(p, riser, row);
    if (violation < tolerance || j < 0) break;

    const double slope = riser.value - (p.residuals[j] + p.fall_offsets[j]);
    const double curvature = p.diagonal[i] + p.diagonal[j] - 2 * row[j];
    // A step ends at 0, where the slope of epsilon |coefficient| changes.
    const double old_i = p.coefficients[i], ceiling = old_i < 0 ? 0 : p.upper[i];
    const double old_j = p.coefficients[j], floor = old_j > 0 ? 0 : p.lower[j];
    const double room = min(ceiling - old_i, old_j - floor);
    const double step = min(slope / (curvature > 0 ? curvature : kFlatCurvature), room);
    const double new_i = step == ceiling - old_i ? ceiling : min(old_i + step, ceiling);
    const double new_j = step == old_j - floor ? floor : max(old_j - step, floor);
    if (step != room && (new_i == old_i || new_j == old_j)) break;

    set_coefficient(p, i, new_i);
    set_coefficient(p, j, new_j);
    riser = update_and_choose_riser(p, row, new_i - old_i, p.kernel + j * p.kernel_stride,
                                    new_j - old_j);
  }
  return steps;
}

template <int vectors>
FASTML_INLINE void subtract_vectors(double* values, Index at, const double* const* rows,
                                    const double* weights, Index count) {
  V sums[vectors];
  for (int v = 0; v < vectors; ++v) sums[v] = load(values + at + v * kWide);
  for (Index i = 0; i < count; ++i) {
    for (int v = 0; v < vectors; ++v) sums[v] -= weights[i] * load(rows[i] + at + v * kWide);
  }
  for (int v = 0; v < vectors; ++v) store(values + at + v * kWide, sums[v]);
}

void subtract_rows(double* values, Index width, const double* const* rows, const double* weights,
                   Index count) {
  // Independent sums that hide the latency of a multiply-add.
  constexpr int kChains = 8;
  Index at = 0;
  for (; at + kChains * kWide <= width; at += kChains * kWide) {
    subtract_vectors<kChains>(values, at, rows, weights, count);
  }
  for (; at + kWide <= width; at += kWide) subtract_vectors<1>(values, at, rows, weights, count);
  if (const Index rest = width - at) {
    V sum = load_first(values + at, rest);
    for (Index i = 0; i < count; ++i) sum -= weights[i] * load_first(rows[i] + at, rest);
    store_first(values + at, rest, sum);
  }
}

void to_steps(const double* values, double step, std::int32_t* out, Index count) {
  // The count is left in the low bits of this number, whatever a NaN would make of a cast.
  const double rounder = 0x1.8p52 * step;
  for (Index j = 0; j < count; ++j) out[j] = __builtin_bit_cast(std::int64_t, values[j] + rounder);
}

void from_steps(const std::int32_t* steps, double step, double* out, Index count) {
  for (Index j = 0; j < count; ++j) out[j] = steps[j] * step;
}

}  // namespace

constinit const SmoRoutines SmoRoutines::FASTML_SIMD_LEVEL{simd::optimise, simd::subtract_rows,
                                                           simd::to_steps, simd::from_steps};

}  // namespace fastml::simd
