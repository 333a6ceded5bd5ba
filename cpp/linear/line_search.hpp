// The lowest point of a convex function along a ray.
#pragma once

#include <functional>

namespace fastml::linear {

struct LinePoint {
  double length;
  double value;
  double slope;
};

// Whether the step to `point` is neither far too long nor far too short. Values are known only to
// within `noise`.
bool is_fair_step(LinePoint origin, LinePoint point, double noise);

struct LineResult {
  // The last point at which the function was called.
  LinePoint point;
  // About the second derivative there.
  double curvature;
  bool found;
};

// Goes on from a first trial until a step is fair or, if `closely`, until little is left to gain.
LineResult search_line(const std::function<LinePoint(double)>& function, LinePoint origin,
                       LinePoint trial, double noise, bool closely);

}  // namespace fastml::linear
