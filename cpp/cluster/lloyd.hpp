// Lloyd's k-means round as summarise (Lloyd::sum_clusters) and solve (move_centres). Summaries of
// different rows merge by addition.
//
// round    Assigns each row to its nearest centre, and moves each centre to its rows' mean.
// seeds    The centres that the first round starts from (seeding.hpp).
// bounds   Limits on a row's distances to the centres, which spare most of them (bounds.hpp).
// origin   A point near the data, subtracted before sums so that large offsets lose no digits.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "cluster/any_rows.hpp"

namespace fastml::cluster {

// How many lower bounds a row keeps, or that boxes bound the rows instead (boxes.hpp). It changes
// the time taken, and never the result.
enum class BoundKind { automatic, one, per_group, per_centre, boxes };

// Per cluster, over its rows of positive weight.
struct ClusterSums {
  MatrixView<double> sums;  // of weight * (row - origin)
  std::span<double> weights;
  std::span<Index> counts;
};

// One run over some rows. Centres hold values that the rows' type can represent.
class Lloyd {
 public:
  virtual ~Lloyd() = default;

  // Finds each row's nearest centre: the faster, the closer they are to the last call's.
  virtual void assign(MatrixView<const double> centres) = 0;

  // These describe the last assignment. The origin never changes, and is 0 for sparse rows.
  virtual void sum_clusters(std::span<const double> origin, const ClusterSums& out) = 0;
  virtual void labels(std::span<std::int32_t> out) const = 0;
  virtual void squared_distances(std::span<double> out) const = 0;
};

// The run starts with the rows assigned to `centres`.
std::unique_ptr<Lloyd> start_lloyd(const AnyRows& rows, Weights weights,
                                   MatrixView<const double> centres, BoundKind kind);

struct CentreRule {
  std::span<const double> origin;
  bool unit_length;
  bool round_to_float32;
};

// Writes each cluster's mean to `moved`, or its old centre if it has none. Returns the sum of the
// squared steps.
// `moved` may be `sums` itself.
double move_centres(MatrixView<const double> centres, MatrixView<const double> sums,
                    std::span<const double> weights, const CentreRule& rule,
                    MatrixView<double> moved);

// Each row's nearest centre. Returns whether all rows are within `reach` of theirs, which spares a
// pass to look for NaN and huge values.
bool nearest_centres(const AnyRows& rows, MatrixView<const double> centres, double reach,
                     std::span<std::int32_t> labels);

// The Euclidean distance from every row to every centre.
template <class Rows>
void distances_to_centres(const Rows& rows, MatrixView<const double> centres,
                          MatrixView<typename Rows::Value> out);

}  // namespace fastml::cluster
