#include "boosting/exact/passes.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/errors.hpp"
#include "base/parallel.hpp"

namespace fastml::boosting {
namespace {

constexpr Index kBlockRows = 2048;
constexpr double kOperationsPerRow = 8;

template <class Visit>
void for_each_row(Index rows, const Visit& visit) {
  parallel_blocks(rows, kBlockRows, threads_for(kOperationsPerRow * rows), [&](Range range, int) {
    const Visit own = visit;
    for (Index row = range.begin; row < range.end; ++row) own(row);
  });
}

// Combines term(row) over all rows, in an order that their number alone sets.
template <class Term, class Combine>
auto reduce_rows(Index rows, const Term& term, const Combine& combine) {
  using Value = decltype(term(0));
  const auto reduce = [&](Range range, int) {
    Value total{};
    for (Index row = range.begin; row < range.end; ++row) total = combine(total, term(row));
    return total;
  };
  return parallel_sum(rows, kBlockRows, threads_for(kOperationsPerRow * rows), reduce,
                      [&](Value& left, Value right) { left = combine(left, right); });
}

Index checked_leaf(Index leaf, Index leaf_count) {
  require(0 <= leaf && leaf < leaf_count, "A leaf is out of range.");
  return leaf;
}

}  // namespace

void require_classes(std::span<const double> targets, Index classes) {
  for_each_row(std::ssize(targets), [=](Index row) {
    require(0 <= targets[row] && targets[row] < classes, "A class has no score.");
  });
}

std::vector<double> leaf_hessians(loss::Kind kind, std::span<const double> residuals,
                                  std::span<const double> weights,
                                  std::span<const std::int32_t> leaves, Index leaf_count) {
  using Sums = std::vector<double>;
  const auto summarise = [=](Range range, int) {
    Sums sums(leaf_count);
    for (Index row = range.begin; row < range.end; ++row) {
      const double size = std::abs(residuals[row]);
      const double hessian = kind == loss::Kind::exponential ? size : size * (1 - size);
      sums[checked_leaf(leaves[row], leaf_count)] +=
          weights.empty() ? hessian : hessian * weights[row];
    }
    return sums;
  };
  const Index rows = std::ssize(leaves);
  return parallel_sum(rows, std::max(kBlockRows, leaf_count), threads_for(kOperationsPerRow * rows),
                      summarise, [](Sums& left, const Sums& right) {
                        std::ranges::transform(left, right, left.begin(), std::plus{});
                      });
}

void add_steps(std::span<const double> steps, std::span<const std::int32_t> leaves,
               std::span<double> scores) {
  for_each_row(std::ssize(scores), [=](Index row) {
    scores[row] += steps[checked_leaf(leaves[row], std::ssize(steps))];
  });
}

void find_misses(std::span<const std::int32_t> leaf_classes, std::span<const std::int32_t> leaves,
                 std::span<const std::int32_t> labels, bool* is_missed) {
  for_each_row(std::ssize(labels), [=](Index row) {
    is_missed[row] =
        leaf_classes[checked_leaf(leaves[row], std::ssize(leaf_classes))] != labels[row];
  });
}

double scale_errors(std::span<const double> predicted, std::span<const double> targets,
                    std::span<const bool> in_use, double* errors) {
  const auto write_error = [=](Index row) -> double {
    errors[row] = in_use[row] ? std::abs(predicted[row] - targets[row]) : 0;
    return std::isnan(errors[row]) ? INFINITY : errors[row];
  };
  const Index rows = std::ssize(targets);
  const double largest =
      reduce_rows(rows, write_error, [](double a, double b) { return std::max(a, b); });
  if (largest > 0) for_each_row(rows, [=](Index row) { errors[row] /= largest; });
  return largest;
}

template <class Loss>
double mean_loss(std::span<const Loss> losses, std::span<const double> weights) {
  struct Sums {
    double loss, weight;
  };
  const Sums sums = reduce_rows(
      std::ssize(losses), [=](Index row) { return Sums{weights[row] * losses[row], weights[row]}; },
      [](Sums a, Sums b) { return Sums{a.loss + b.loss, a.weight + b.weight}; });
  return sums.loss / sums.weight;
}

template <class Loss>
double reweigh(std::span<const Loss> losses, double rate, double neutral_loss,
               std::span<const double> weights, double* new_weights) {
  const auto factor = [=](double loss) { return std::exp(rate * (loss - neutral_loss)); };
  const double factors[] = {factor(0), factor(1)};
  const auto write_weight = [&](Index row) {
    if constexpr (std::is_same_v<Loss, bool>) {
      return new_weights[row] = weights[row] * factors[losses[row]];
    } else {
      return new_weights[row] = weights[row] * factor(losses[row]);
    }
  };
  return reduce_rows(std::ssize(losses), write_weight, std::plus{});
}

void normalise(std::span<double> weights, double total, std::span<const bool> in_use,
               double least) {
  for_each_row(std::ssize(weights), [=](Index row) {
    weights[row] = std::max(weights[row] / total, least * in_use[row]);
  });
}

template double mean_loss(std::span<const bool>, std::span<const double>);
template double mean_loss(std::span<const double>, std::span<const double>);
template double reweigh(std::span<const bool>, double, double, std::span<const double>, double*);
template double reweigh(std::span<const double>, double, double, std::span<const double>, double*);

}  // namespace fastml::boosting
