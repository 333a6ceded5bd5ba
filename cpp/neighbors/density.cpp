#include "neighbors/density.hpp"

#include <numbers>

#include "base/errors.hpp"
#include "pairwise/scan.hpp"

namespace fastml::neighbors {
namespace {

constexpr simd::LogSum kEmpty{-kInfinity, 0};

double log_kernel(DensityKernel kernel, double u) {
  if (kernel == DensityKernel::gaussian) return -u * u / 2;
  if (kernel == DensityKernel::exponential) return -u;
  if (!(u < 1)) return -kInfinity;
  if (kernel == DensityKernel::epanechnikov) return std::log((1 - u) * (1 + u));
  if (kernel == DensityKernel::linear) return std::log(1 - u);
  return kernel == DensityKernel::cosine ? std::log(std::cos(u * std::numbers::pi / 2)) : 0;
}

double logarithm(simd::LogSum sum) { return sum.largest + std::log(sum.scaled); }

}  // namespace

double KernelSums::radius(double largest_term) const {
  const double depth = -(largest_term + log_tolerance_);
  if (density_.kernel == DensityKernel::gaussian) return density_.bandwidth * std::sqrt(2 * depth);
  return density_.bandwidth * (density_.kernel == DensityKernel::exponential ? depth : 1);
}

double KernelSums::open(Index query) {
  sums_[query] = kEmpty;
  return radius(-kInfinity);
}

double KernelSums::offer(Index query, Index row, double distance) {
  simd::LogSum& sum = sums_[query];
  const double term =
      log_kernel(density_.kernel, distance / density_.bandwidth) + density_.log_weights[row];
  if (term > sum.largest) {
    sum = {term, sum.scaled * std::exp(sum.largest - term) + 1};
  } else if (term > -kInfinity) {
    sum.scaled += std::exp(term - sum.largest);
  }
  return radius(sum.largest);
}

void KernelSums::close(Index query) { out_[query] = logarithm(sums_[query]); }

void sum_all_kernels(Density density, const Metric& metric, MatrixView<const double> rows,
                     MatrixView<const double> queries, std::span<double> out) {
  using pairwise::Fold;
  const bool euclidean = metric.kind() == Metric::Kind::euclidean;
  const bool manhattan = metric.kind() == Metric::Kind::manhattan;
  const bool gaussian = density.kernel == DensityKernel::gaussian;
  require((euclidean || manhattan || metric.kind() == Metric::Kind::chebyshev) &&
              (gaussian || density.kernel == DensityKernel::exponential),
          "This kernel or metric needs a search.");
  const Fold fold = euclidean   ? Fold::squared_distance
                    : manhattan ? Fold::manhattan
                                : Fold::chebyshev;
  const double h = density.bandwidth, factor = gaussian ? -0.5 / (h * h) : -1 / h;

  const pairwise::PackedRows<double> packed(rows);
  std::vector<simd::LogSum> sums(queries.rows, kEmpty);
  const int threads = threads_for(1.0 * queries.rows * rows.rows * (rows.cols + 8));
  pairwise::scan(fold, queries, packed, threads, [&](const pairwise::Tile<double>& tile, int) {
    for (Index i = 0; i < tile.values.rows; ++i) {
      const Index query = tile.queries.begin + i;
      double* values = tile.values.row(i);
      for (Index j = 0; gaussian && !euclidean && j < tile.values.cols; ++j) values[j] *= values[j];
      metric.routines().add_exponentials(values, &density.log_weights[tile.references.begin],
                                         tile.values.cols, euclidean && !gaussian, factor,
                                         sums[query]);
      if (tile.references.end == rows.rows) out[query] = logarithm(sums[query]);
    }
  });
}

}  // namespace fastml::neighbors
