// The steps after the microkernel that make its tiles into kernel values.
#pragma once

#include <cstdint>

#include "pairwise/link.hpp"
#include "simd/dispatch.hpp"

namespace fastml::simd {

struct KernelMath {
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
