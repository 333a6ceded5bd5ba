#pragma once

#include <cstdint>

#include "base/buffer.hpp"
#include "tree/data/types.hpp"

namespace fastml::tree {

// Replaces the values of a column by their ranks among its distinct values. NaN ranks last.
class Ranker {
 public:
  // Where to put the values.
  double* room(Index count) {
    values_.ensure(count);
    return values_.data();
  }
  // Writes their ranks to `codes`. Returns the number of distinct values but NaN.
  Code rank(Index count, Code* codes);

 private:
  Index number_by_hashing(Index count, Code* numbers);
  Code rank_by_sorting(const double* values, Index count, Code* codes);

  Buffer<double> values_, distinct_;
  Buffer<Key> items_, spare_;
  Buffer<Code> ranks_;
};

}  // namespace fastml::tree
