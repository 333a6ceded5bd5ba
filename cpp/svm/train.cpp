#include "svm/train.hpp"

#include "base/nested.hpp"

namespace fastml::svm {
namespace {

// A smaller problem has too few blocks of columns to keep many threads busy by itself.
constexpr Index kRowsPerThread = 2048;

struct ClassPair {
  Index first;
  Index second;
};

Report report(const DualSolution& solution) {
  return {solution.intercept, solution.steps, solution.outcome};
}

}  // namespace

std::vector<Report> train_classifier(const pairwise::KernelMatrix& kernel,
                                     std::span<const Index> rows,
                                     std::span<const Index> class_starts,
                                     std::span<const double> costs, const SolverOptions& options,
                                     MatrixView<double> coefficients) {
  const Index classes = std::ssize(class_starts) - 1;
  const auto members = [&](Index c) { return Range{class_starts[c], class_starts[c + 1]}; };
  std::vector<ClassPair> pairs;
  for (Index first = 0; first < classes; ++first) {
    for (Index second = first + 1; second < classes; ++second) pairs.push_back({first, second});
  }

  std::vector<Report> reports(pairs.size());
  const auto train_pair = [&](Index pair, int sharing_threads) {
    const auto [first, second] = pairs[pair];
    const Range positive = members(first), negative = members(second);
    DualProblem problem;
    for (Index p = positive.begin; p < positive.end; ++p)
      problem.add(rows[p], 1, 0, costs[rows[p]]);
    for (Index p = negative.begin; p < negative.end; ++p) {
      problem.add(rows[p], -1, -costs[rows[p]], 0);
    }
    DualSolution solution;
    if (positive.size() > 0 && negative.size() > 0) {
      SolverOptions share = options;
      share.cache_bytes /= sharing_threads;
      solution = solve(kernel, problem, share);
    } else {
      // A class without weight loses everywhere.
      solution.coefficients.resize(problem.size());
      solution.intercept = positive.size() > 0 ? 1 : -1;
    }
    const double* solved = solution.coefficients.data();
    std::copy_n(solved, positive.size(), coefficients.row(second - 1) + positive.begin);
    std::copy_n(solved + positive.size(), negative.size(),
                coefficients.row(first) + negative.begin);
    reports[pair] = report(solution);
  };

  // A pair that would outlast a thread's fair share of the work gets all threads to itself. The
  // others run side by side, and share any threads that are left.
  const auto size = [&](Index pair) {
    return members(pairs[pair].first).size() + members(pairs[pair].second).size();
  };
  double total_work = 0;
  for (Index pair = 0; pair < std::ssize(pairs); ++pair)
    total_work += 1.0 * size(pair) * size(pair);
  std::vector<Index> side_by_side;
  for (Index pair = 0; pair < std::ssize(pairs); ++pair) {
    const bool dominates = 2.0 * max_threads() * size(pair) * size(pair) > total_work;
    if (dominates && size(pair) / kRowsPerThread >= max_threads()) {
      train_pair(pair, 1);
    } else {
      side_by_side.push_back(pair);
    }
  }
  const Index count = std::ssize(side_by_side);
  const int threads = threads_for(total_work * kernel.entry_cost() / 16);
  const int at_once = static_cast<int>(std::min<Index>(count, threads));
  parallel_nested(count, threads,
                  [&](Index item, int) { train_pair(side_by_side[item], at_once); });
  return reports;
}

Report train_regressor(const pairwise::KernelMatrix& kernel, std::span<const Index> rows,
                       std::span<const double> targets, std::span<const double> costs,
                       double epsilon, const SolverOptions& options,
                       std::span<double> coefficients) {
  DualProblem problem;
  problem.epsilon = epsilon;
  for (const Index row : rows) problem.add(row, targets[row], -costs[row], costs[row]);
  const DualSolution solution = solve(kernel, problem, options);
  std::ranges::copy(solution.coefficients, coefficients.begin());
  return report(solution);
}

template <class T>
double variance(std::span<const T> values) {
  constexpr Index kBlock = 1 << 14;
  const Index count = std::ssize(values);
  const auto mean_of = [&](const auto& term) {
    const auto sum_range = [&](Range range, int) {
      double sum = 0;
      for (Index i = range.begin; i < range.end; ++i) sum += term(values[i]);
      return sum;
    };
    const auto add = [](double& left, double right) { left += right; };
    return parallel_sum(count, kBlock, threads_for(count), sum_range, add) / count;
  };
  const double mean = values[0] + mean_of([&](double value) { return value - values[0]; });
  return mean_of([&](double value) { return (value - mean) * (value - mean); });
}

template double variance(std::span<const float>);
template double variance(std::span<const double>);

}  // namespace fastml::svm
