// The passes over the rows that greedy k-means++ needs (Arthur and Vassilvitskii 2007). A row's
// potential is its weight times the squared distance to the nearest seed, or just its weight
// while there is no seed.
#pragma once

#include <memory>
#include <span>

#include "cluster/any_rows.hpp"

namespace fastml::cluster {

inline constexpr Index kMostCandidates = 32;

class Seeding {
 public:
  virtual ~Seeding() = default;

  // The total potential that adding each candidate would leave. There must be a seed already.
  virtual void try_candidates(MatrixView<const double> candidates, std::span<double> totals) = 0;
  // Faster if the seed is among the last candidates.
  virtual void add(std::span<const double> seed) = 0;
  // The row at which the running total of the potentials passes `share` of the whole.
  virtual Index locate(double share) const = 0;
};

std::unique_ptr<Seeding> start_seeding(const AnyRows& rows, Weights weights);

}  // namespace fastml::cluster
