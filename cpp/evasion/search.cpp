#include "evasion/search.hpp"

#include <bit>

#include "evasion/annealing.hpp"
#include "evasion/branching.hpp"
#include "evasion/first_bound.hpp"

namespace fastml::evasion {
namespace {

// Work is counted in visits to nodes, so that results do not depend on the clock.
constexpr double kAnnealingWorkPerTree = 1500;
constexpr double kBranchingWorkPerTree = 25000;
// A small forest gets the proof work of one this large, which usually solves it.
constexpr double kLeastBranchingTrees = 100;
constexpr int kRounds = 8;
// The trees of a regression are deep and all differ, so a round needs longer to settle.
constexpr Index kShiftWork = 3;
// Most rows are settled by probes with this fraction of the work, and need no annealing.
constexpr Index kQuickProbes = 3;

// Tries ever larger distances until one wins, and then bisects. A failure proves nothing, so the
// low end gives way again after each success.
void close_in(const Row& row, Annealing& annealing, const Record& record, double bound,
              Index work) {
  const double proven = row.distance_of(bound);
  double low = proven;
  for (const double growth : {2.0, 2.0, 2.0, 4.0, 16.0, kInfinity, kInfinity}) {
    if (record.loss() < kInfinity) break;
    const double distance = low > 0 ? low * growth : kInfinity;
    annealing.run(row.cost_of(distance), work);
    if (record.loss() == kInfinity && distance < kInfinity) low = distance;
  }
  for (int round = 0; round < kRounds; ++round) {
    const double before = record.loss(), high = row.distance_of(before);
    if (before <= bound || before == kInfinity) return;
    if (low >= high) low = proven;
    const double distance = high > 4 * low && low > 0 ? std::sqrt(low * high) : (low + high) / 2;
    annealing.run(std::min(row.cost_of(distance), record.limit()), work);
    const bool has_won = record.loss() <= row.cost_of(distance);
    low = has_won ? std::max(proven, low - (high - low) / 4) : distance;
  }
}

// It follows from the row's cells, so that a result does not depend on the other rows attacked.
RandomStream stream_of(const Row& row, std::uint64_t seed) {
  for (const double cell : row.origin) {
    seed =
        RandomStream(seed, std::isnan(cell) ? 1 : std::bit_cast<std::uint64_t>(cell + 0.0)).bits();
  }
  return RandomStream(seed);
}

// Probes ever larger distances, while that is quick. The first that passes the optimum goes on to
// find and prove it.
void climb(const Row& row, Branching& branching, const Record& record, Index max_work) {
  constexpr double kGrowth = 1.3;
  // After this many there may be no win at all, which only a probe without a limit shows.
  constexpr int kLimitedProbes = 16;
  for (int step = 0; branching.bound() < record.loss() && branching.work() < max_work; ++step) {
    const bool is_limited = !record.has_budget() && step < kLimitedProbes;
    const double loss = is_limited ? branching.bound() * row.cost_of(kGrowth) : kInfinity;
    if (!branching.probe(loss, max_work / kQuickProbes)) return;
  }
}

// Raises the bound by a share of its gap to the record, which shrinks as the probes get harder.
void approach(Branching& branching, const Record& record, Index max_work) {
  const Index last_work = branching.work() + max_work;
  for (double share = 0.25; branching.bound() < record.loss() && branching.work() < last_work;) {
    const double low = branching.bound();
    const double gap = record.loss() < kInfinity ? record.loss() - low : 2 * low;
    const Index before = branching.work();
    const Index allowed = std::max((last_work - before) / 2, ceil_div(max_work, 16));
    if (!branching.probe(low + share * gap, allowed)) {
      share /= 3;
    } else if (const Index used = branching.work() - before; used < allowed / 8) {
      share = std::min(1.5 * share, 1.0);
    } else if (used > allowed / 3) {
      share /= 2;
    }
  }
}

// Finds out which radii allow a win. Their costs are a little high, so that a bound passes them.
void settle(const Row& row, std::span<const double> radii, Branching& branching,
            Annealing& annealing, const Record& record, Index annealing_work, Index proof_work) {
  for (const double radius : radii) {
    const double limit = row.cost_of(radius) * (1 + 8 * row.cost_rounding());
    const auto is_open = [&] { return branching.bound() <= limit && limit < record.loss(); };
    if (is_open()) branching.probe(limit, proof_work / kQuickProbes, true);
    for (int round = 0; round < kRounds && is_open(); ++round) annealing.run(limit, annealing_work);
    if (is_open() && proof_work > 0 && !branching.probe(limit, proof_work, true)) {
      // A larger radius is harder still to prove safe.
      proof_work = 0;
    }
  }
}

double search_row(const Row& row, const Goal& goal, const Attack& attack, RandomStream random,
                  SplitPlaces& places, double* point) {
  const double budget = row.cost_of(attack.budget.value_or(0)) * (1 + row.cost_rounding());
  Record record(row, goal, attack.budget.has_value(), budget);
  const bool wants_optimum = attack.radii.empty() || row.forest.trees() == 1;
  double bound = wants_optimum ? first_bound(row, goal, record) : 0;
  if (bound < record.loss()) {
    const double trees = static_cast<double>(row.forest.trees());
    const auto work = static_cast<Index>(attack.effort * kAnnealingWorkPerTree * trees);
    const auto proof_work = static_cast<Index>(attack.effort * kBranchingWorkPerTree *
                                               std::max(trees, kLeastBranchingTrees));
    Annealing annealing(row, goal, record, random);
    Branching branching(row, goal, record, bound, places);
    if (wants_optimum) {
      climb(row, branching, record, proof_work);
      if (attack.budget) {
        for (int round = 0; round < kRounds && branching.bound() < record.loss(); ++round) {
          annealing.run(budget, kShiftWork * work);
        }
      } else {
        close_in(row, annealing, record, branching.bound(), work);
      }
      if (attack.wants_proof && !branching.probe(record.loss(), proof_work)) {
        approach(branching, record, proof_work);
      }
      record.simplify();
    } else {
      settle(row, attack.radii, branching, annealing, record, work, proof_work);
    }
    bound = branching.bound();
  }
  std::copy_n(record.point().begin(), row.forest.columns(), point);
  return attack.budget ? -bound : row.distance_of(bound) * (1 - row.cost_rounding());
}

}  // namespace

void search(const Forest& forest, const Attack& attack, MatrixView<double> points,
            std::span<double> bounds) {
  const Scores scores(forest, attack.scores, attack.slack);
  const double operations = 1e5 * static_cast<double>(points.rows * forest.trees());
  const int threads = threads_for(operations);
  PerWorker<SplitPlaces> places(threads);
  parallel_for(points.rows, threads, [&](Index i, int worker) {
    Point origin(attack.origin.row(i), attack.origin.row(i) + forest.columns());
    origin.push_back(std::numeric_limits<double>::quiet_NaN());
    const Row row{forest,
                  attack.norm,
                  attack.scale,
                  attack.whole,
                  attack.lower.row(i),
                  attack.upper.row(i),
                  attack.features.row(i),
                  std::move(origin)};
    const Goal goal{scores, attack.labels[i], attack.targeted};
    bounds[i] =
        search_row(row, goal, attack, stream_of(row, attack.seed), places[worker], points.row(i));
  });
}

}  // namespace fastml::evasion
