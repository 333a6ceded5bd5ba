#include "linear/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace fastml::linear {
namespace {

// A fair step gains this share of its promise, and leaves at most that share of the slope.
constexpr double kFairGain = 0.1;
constexpr double kFairSlope = 0.9;
// A search ends when at most this share of its gain, and of the value, can be left.
constexpr double kLeftOver = 0.1;
constexpr int kMaxTrials = 20;

// Between a falling point and a rising one: where the cubic through them is lowest, within reason.
double interpolate(LinePoint low, LinePoint high) {
  const double width = high.length - low.length;
  const double bend = low.slope + high.slope - 3 * (high.value - low.value) / width;
  const double root = std::sqrt(bend * bend - low.slope * high.slope);
  const double share = 1 - (high.slope + root - bend) / (high.slope - low.slope + 2 * root);
  return low.length + width * (share > 0.05 ? std::min(share, 0.9) : 0.05);
}

// The function lies above its tangents at both points.
double lower_bound(LinePoint low, LinePoint high) {
  const double rise = high.value - high.slope * (high.length - low.length) - low.value;
  return low.value + low.slope * rise / (low.slope - high.slope);
}

}  // namespace

bool is_fair_step(LinePoint origin, LinePoint point, double noise) {
  const double promise = -origin.slope * point.length, gain = origin.value - point.value;
  // Where the gain is lost in rounding, the slope shows it (Hager and Zhang 2005).
  const bool gains = promise > noise ? gain >= kFairGain * promise
                                     : gain >= -noise && point.slope <= -kFairSlope * origin.slope;
  return gains && point.slope >= kFairSlope * origin.slope;
}

LineResult search_line(const std::function<LinePoint(double)>& function, LinePoint origin,
                       LinePoint trial, double noise, bool closely) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  LinePoint low = origin, high{kInfinity, kInfinity, kInfinity};
  for (int count = 0; count < kMaxTrials; ++count) {
    (trial.slope < 0 && std::isfinite(trial.value) ? low : high) = trial;
    const double gain = origin.value - trial.value;
    const bool is_close =
        gain > 0 && trial.value - lower_bound(low, high) <= kLeftOver * std::min(gain, trial.value);
    if (is_close || (!closely && is_fair_step(origin, trial, noise))) {
      return {trial, (high.slope - low.slope) / (high.length - low.length), true};
    }
    const double reach = origin.slope / std::min(origin.slope - low.slope, 0.01 * origin.slope);
    trial = function(high.length < kInfinity ? interpolate(low, high)
                                             : low.length * std::max(reach, 2.0));
  }
  return {trial, 0, false};
}

}  // namespace fastml::linear
