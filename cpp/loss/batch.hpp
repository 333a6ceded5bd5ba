// A loss on many rows at once, in vectors, for callers that are not *.simd.cpp files.
#pragma once

#include <cstdint>

#include "base/index.hpp"
#include "loss/loss.hpp"
#include "simd/dispatch.hpp"

namespace fastml::loss {

// Each array has `count` values.
struct Batch {
  Index count;
  const double* scores;
  const double* targets;
  const double* weights;
  // Both are multiplied by the weights, and may overwrite the scores. Gradients are stored last,
  // so a caller with no use for Hessians passes the same array twice.
  double* gradients;
  double* hessians;
};

// Doubles of scratch space for each class.
inline constexpr Index kSoftmaxScratch = 8;

struct SoftmaxBatch {
  Index count;
  Index classes;
  // They are overwritten with the weighted gradients.
  double* scores;
  Index score_stride;
  const std::int32_t* targets;
  const double* weights;
  // Gets `classes` values for each row.
  double* probabilities;
  double* scratch;
};

struct BatchTable {
  // Fills the derivatives and returns the weighted sum of the losses.
  double (*evaluate)(Loss, const Batch&);
  // Likewise for the loss of softmax.hpp, with a row in each lane.
  double (*softmax)(const SoftmaxBatch&);

  static const BatchTable baseline, avx2, avx512;
};

}  // namespace fastml::loss
