// Kernel sums, log sum_i w_i K(d_i / h), for weights that add up to 1. They are kept as logarithms
// throughout, so that a query far from all rows has a finite value.
#pragma once

#include <span>
#include <vector>

#include "neighbors/metric.hpp"
#include "neighbors/results.hpp"

namespace fastml::neighbors {

enum class DensityKernel { gaussian, exponential, tophat, epanechnikov, linear, cosine };

struct Density {
  DensityKernel kernel;
  double bandwidth;
  std::span<const double> log_weights;
};

// The sums from a search. Under a kernel without an edge, the radius leaves out rows that together
// add less than `tolerance` times the largest term.
class KernelSums final : public Results {
 public:
  KernelSums(Density density, double tolerance, std::span<double> out)
      : density_(density), log_tolerance_(std::log(tolerance)), out_(out), sums_(out.size()) {}

  double open(Index query) override;
  double offer(Index query, Index row, double distance) override;
  void close(Index query) override;

 private:
  double radius(double largest_term) const;

  Density density_;
  double log_tolerance_;
  std::span<double> out_;
  std::vector<simd::LogSum> sums_;
};

// The sums from all pairs, in tiles: faster when most rows count. For the Gaussian and exponential
// kernels under the Euclidean, Manhattan and Chebyshev metrics.
void sum_all_kernels(Density density, const Metric& metric, MatrixView<const double> rows,
                     MatrixView<const double> queries, std::span<double> out);

}  // namespace fastml::neighbors
