// The steps before and after the microkernel that make its tiles into kernel values.
#pragma once

#include <cstdint>

#include "pairwise/link.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

// out = row - centre. Returns the squared norm of out.
template <class From, class To>
using CentreRow = double (*)(const From* row, const To* centre, To* out, Index count);

struct KernelMath {
  CentreRow<float, float> centre_floats;
  CentreRow<float, double> centre_widened;
  CentreRow<double, double> centre_doubles;
  void (*widen)(const float* values, double* out, Index count);
  // Turns dot products into squared distances. Returns whether each of those exceeds `share` of
  // the sum of its two squared norms.
  bool (*dots_to_distances)(double* values, Index count, double norm, const double* norms,
                            double share);
  // out[members[j]] += weight * values[j]. Without members it is out[j], with the same rounding.
  void (*add_list)(double* out, double weight, const double* values, const std::uint16_t* members,
                   Index count);
  void (*apply_link)(const pairwise::Link& link, double* values, Index count);

  static const KernelMath baseline, avx2, avx512;
};

}  // namespace fastml::simd
