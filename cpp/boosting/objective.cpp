#include "boosting/objective.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "boosting/crew.hpp"
#include "boosting/order_key.hpp"
#include "boosting/quantiles.hpp"
#include "loss/batch.hpp"
#include "loss/softmax.hpp"
#include "simd/row_math.hpp"

namespace fastml::boosting {
namespace {

constexpr Index kBlockRows = 1024;

// Calls visit(row, probabilities, TargetTerms) for each of `rows`.
template <class Visit>
void visit_softmax(const Objective& objective, Range rows, const Visit& visit) {
  constexpr Index kRowsAtOnce = 32;
  const Index classes = objective.scores.rows;
  std::vector<double> block(kRowsAtOnce * classes);
  for (Index first = rows.begin; first < rows.end; first += kRowsAtOnce) {
    const Index count = std::min(kRowsAtOnce, rows.end - first);
    for (Index k = 0; k < classes; ++k) {
      for (Index i = 0; i < count; ++i) block[i * classes + k] = objective.scores(k, first + i);
    }
    loss::softmax(
        count, classes, block.data(), classes, &objective.targets[first], block.data(),
        simd::routines<simd::RowMathTable, double>().exp,
        [&](Index i, loss::TargetTerms terms) { visit(first + i, &block[i * classes], terms); });
  }
}

void differentiate_softmax(const Objective& objective, Range rows, MatrixView<Derivatives> out,
                           std::span<Derivatives> largest) {
  std::vector<double> hessians(out.rows);
  visit_softmax(objective, rows, [&](Index row, double* gradients, loss::TargetTerms terms) {
    const double weight = objective.weights.empty() ? 1 : objective.weights[row];
    loss::softmax_hessian_diagonal(gradients, out.rows, weight * objective.prescale.hessian,
                                   hessians.data());
    gradients[static_cast<Index>(objective.targets[row])] = terms.gradient;
    for (Index k = 0; k < out.rows; ++k) {
      out(k, row) = {static_cast<float>(gradients[k] * (weight * objective.prescale.gradient)),
                     static_cast<float>(hessians[k])};
      keep_largest(largest[k], out(k, row));
    }
  });
}

}  // namespace

std::vector<Derivatives> Objective::differentiate(MatrixView<Derivatives> out) const {
  const bool is_softmax = loss.kind == loss::Kind::softmax;
  const int threads = crew_threads_for((is_softmax ? 10.0 : 2.0) * out.rows * out.cols);
  // Each worker's are padded to cache lines of their own.
  PerWorker<std::vector<Derivatives>> largest(crew_size(), out.rows + kCacheLine / sizeof(float));
  crew_blocks(out.cols, kBlockRows, threads, [&](Range rows, int worker) {
    if (is_softmax) return differentiate_softmax(*this, rows, out, largest[worker]);
    const ScoredRows scored{rows.size(), &scores(0, rows.begin), &targets[rows.begin],
                            weights.empty() ? nullptr : &weights[rows.begin]};
    keep_largest(largest[worker][0], simd::routines<Routines>().differentiate(
                                         loss, scored, prescale, &out(0, rows.begin)));
  });
  std::vector<Derivatives> merged(out.rows);
  for (int worker = 0; worker < largest.size(); ++worker) {
    for (Index k = 0; k < out.rows; ++k) keep_largest(merged[k], largest[worker][k]);
  }
  return merged;
}

double Objective::residuals(MatrixView<double> out) const {
  const auto fill_block = [&](Range rows) {
    if (loss.kind == loss::Kind::softmax) {
      return visit_softmax(*this, rows, [&](Index row, double* gradients, loss::TargetTerms terms) {
        gradients[static_cast<Index>(targets[row])] = terms.gradient;
        for (Index k = 0; k < out.rows; ++k) out(k, row) = -gradients[k];
      });
    }
    double minus_ones[kBlockRows], *own = &out(0, rows.begin);
    std::ranges::fill(minus_ones, -1);
    simd::routines<loss::BatchTable>().evaluate(
        loss, {rows.size(), &scores(0, rows.begin), &targets[rows.begin], minus_ones, own, own});
  };
  const auto fill_part = [&](Range part, int) {
    // Magnitudes are ordered as their bits are, and NaN comes last.
    std::int64_t largest = 0;
    for (Index first = part.begin; first < part.end; first += kBlockRows) {
      const Range rows{first, std::min(first + kBlockRows, part.end)};
      fill_block(rows);
      for (Index k = 0; k < out.rows; ++k) {
        for (Index row = rows.begin; row < rows.end; ++row) {
          largest = std::max(largest, std::bit_cast<std::int64_t>(std::abs(out(k, row))));
        }
      }
    }
    return largest;
  };
  return std::bit_cast<double>(parallel_sum(
      out.cols, kBlockRows, threads_for(16.0 * out.cols * out.rows), fill_part,
      [](std::int64_t& largest, std::int64_t more) { largest = std::max(largest, more); }));
}

double Objective::sum(Range rows) const {
  const auto sum_part = [&](Range part, int) {
    const Range own{rows.begin + part.begin, rows.begin + part.end};
    double total = 0;
    if (loss.kind == loss::Kind::softmax) {
      visit_softmax(*this, own, [&](Index row, double*, loss::TargetTerms terms) {
        total += (weights.empty() ? 1 : weights[row]) * terms.value;
      });
      return total;
    }
    double ones[kBlockRows], unused[kBlockRows];
    std::ranges::fill(ones, 1);
    for (Index first = own.begin; first < own.end; first += kBlockRows) {
      total += simd::routines<loss::BatchTable>().evaluate(
          loss, {std::min(kBlockRows, own.end - first), &scores(0, first), &targets[first],
                 weights.empty() ? ones : &weights[first], unused, unused});
    }
    return total;
  };
  return parallel_sum(rows.size(), kBlockRows, threads_for(8.0 * rows.size() * scores.rows),
                      sum_part, [](double& total, double more) { total += more; });
}

bool Objective::renews_leaves() const {
  return loss.kind == loss::Kind::absolute_error || loss.kind == loss::Kind::quantile;
}

std::vector<double> Objective::renewed_leaves(const Partition& partition,
                                              std::span<const Index> leaves,
                                              const Peers& peers) const {
  // Each leaf has its own fixed point, set by its number of rows and its largest weight.
  const Index count = std::ssize(leaves);
  const int threads = partition.threads_for_rows(0, 5);
  std::vector<std::int64_t> sizes(count), heaviest(count);
  const auto for_each_row = [&](Index leaf, const auto& visit) {
    for (Index shard = 0; shard < partition.shards(); ++shard) {
      for (const Row row : partition.summed(leaves[leaf], shard)) visit(row);
    }
  };
  if (is_weighted) {
    crew_for(count, threads, [&](Index leaf, int) {
      double most = 0;
      Index size = 0;
      for_each_row(leaf, [&](Row row) { most = std::max(most, weights[row]), ++size; });
      heaviest[leaf] = std::bit_cast<std::int64_t>(most);
      sizes[leaf] = size;
    });
    peers.merge(sizes, Merge::sum);
    peers.merge(heaviest, Merge::max);
  }

  std::vector<std::vector<Sample>> residuals(count);
  crew_for(count, threads, [&](Index leaf, int) {
    int exponent = 0;
    std::frexp(std::bit_cast<double>(heaviest[leaf]), &exponent);
    const int shift = 62 - static_cast<int>(std::bit_width<std::uint64_t>(sizes[leaf])) - exponent;
    std::vector<Sample> own;
    for_each_row(leaf, [&](Row row) {
      const double weight = weights.empty() ? 1 : std::ldexp(weights[row], shift);
      own.push_back({order_key(targets[row] - scores(0, row)), static_cast<std::int64_t>(weight)});
    });
    residuals[leaf] = std::move(own);
  });
  return quantiles(residuals, loss.kind == loss::Kind::quantile ? loss.parameter : 0.5,
                   is_weighted ? QuantileRule::inverted_cdf : QuantileRule::interpolated, peers);
}

}  // namespace fastml::boosting
