#include "svm/working_set.hpp"

#include <cmath>

#include "svm/smo.hpp"

namespace fastml::svm {
namespace {

using pairwise::kQueryBlock;
using pairwise::kReferenceBlock;

constexpr Index kPlacesPerItem = 1024;
// A longer round would keep Ctrl-C and shrinking waiting.
constexpr Index kMaxRoundSteps = 10'000;
// Costlier kernel entries outweigh the overhead of more and smaller rounds.
constexpr double kCostlyEntry = 400;
constexpr Index kMinCapacity = 128;
// Up to this many of the smallest working sets, one matrix of all variables costs less than rounds.
constexpr Index kSetsInWholeProblem = 3;
constexpr Index kMaxCapacity = 1024;
constexpr Index kCapacityPerMove = 2;
constexpr Index kVariablesPerCapacity = 12;

Index smallest_capacity(const pairwise::KernelMatrix& kernel) {
  return kernel.entry_cost() < kCostlyEntry ? kMinCapacity : kMinCapacity / 2;
}

// A larger set makes better moves, but its kernel matrix is wasted on the variables that stay put,
// and must remain cheap beside the update of all residuals.
Index next_capacity(const pairwise::KernelMatrix& kernel, Index variables, Index moved) {
  if (is_one_working_set(kernel, variables)) return variables;
  const Index wanted = std::min(kCapacityPerMove * moved, variables / kVariablesPerCapacity);
  return std::clamp(round_up(wanted, simd::kPanelMultiple), smallest_capacity(kernel),
                    kMaxCapacity);
}

struct Candidate {
  double urgency;
  Index variable;
};

bool more_urgent(const Candidate& a, const Candidate& b) {
  return a.urgency != b.urgency ? a.urgency > b.urgency : a.variable < b.variable;
}

// The `count` most urgent of the candidates that it is offered.
class Shortlist {
 public:
  explicit Shortlist(Index count) : count_(count) { kept_.reserve(2 * count); }

  void offer(Candidate candidate) {
    if (!more_urgent(candidate, bar_)) return;
    kept_.push_back(candidate);
    if (std::ssize(kept_) == 2 * count_) trim();
  }

  void merge(const Shortlist& other) {
    for (const Candidate& candidate : other.kept_) offer(candidate);
  }

  const std::vector<Candidate>& sorted() {
    trim();
    std::sort(kept_.begin(), kept_.end(), [](auto& a, auto& b) { return more_urgent(a, b); });
    return kept_;
  }

 private:
  void trim() {
    if (std::ssize(kept_) <= count_) return;
    std::nth_element(kept_.begin(), kept_.begin() + count_, kept_.end(),
                     [](auto& a, auto& b) { return more_urgent(a, b); });
    bar_ = kept_[count_];
    kept_.resize(count_);
  }

  Index count_;
  Candidate bar_{-INFINITY, -1};
  std::vector<Candidate> kept_;
};

struct Violators {
  Shortlist risers;
  Shortlist fallers;
};

Violators find_violators(const DualState& state, const std::vector<char>& skip, Index count) {
  // The lists do not depend on how the places are cut, and each part has to warm up its own.
  const int threads = threads_for(4.0 * state.active());
  return parallel_sum(
      state.active(), kPlacesPerItem, threads,
      [&](Range places, int) {
        Violators found{Shortlist(count), Shortlist(count)};
        for (Index place = places.begin; place < places.end; ++place) {
          const Index variable = state.variable_at(place);
          if (skip[variable]) continue;
          found.risers.offer({state.gain(place), variable});
          found.fallers.offer({-state.loss(place), variable});
        }
        return found;
      },
      [](Violators& left, const Violators& right) {
        left.risers.merge(right.risers);
        left.fallers.merge(right.fallers);
      },
      threads);
}

}  // namespace

bool is_one_working_set(const pairwise::KernelMatrix& kernel, Index variables) {
  return variables <= kSetsInWholeProblem * smallest_capacity(kernel);
}

WorkingSet::WorkingSet(const pairwise::KernelMatrix& kernel, const DualProblem& problem)
    : kernel_(kernel),
      problem_(problem),
      capacity_(next_capacity(kernel, problem.size(), kMinCapacity)),
      is_chosen_(problem.size()),
      columns_(make_columns(kernel)),
      scratch_(max_threads()) {}

void WorkingSet::choose(const DualState& state) {
  std::vector<Index> next = next_variables(state);
  if (next == variables_) return;
  variables_ = std::move(next);
  compute_kernel();
}

std::vector<Index> WorkingSet::next_variables(const DualState& state) {
  std::vector<Index> next;
  if (state.active() <= capacity_) {
    for (Index place = 0; place < state.active(); ++place) next.push_back(state.variable_at(place));
    return next;
  }
  const auto take = [&](Index variable) {
    if (!std::exchange(is_chosen_[variable], true)) next.push_back(variable);
  };

  // Without these, the rounds would undo each other's work (Zanni, Serafini and Zanghirati 2006).
  for (Index at = size() - 1; at >= 0 && std::ssize(next) < capacity_ / 2; --at) {
    const Index variable = variables_[at];
    if (state.is_free(variable) && state.place_of(variable) < state.active()) take(variable);
  }
  std::ranges::reverse(next);

  const Index each = (capacity_ - std::ssize(next)) / 2;
  Violators violators = find_violators(state, is_chosen_, each);
  const auto &risers = violators.risers.sorted(), &fallers = violators.fallers.sorted();
  for (Index rank = each - 1; rank >= 0; --rank) {
    if (rank < std::ssize(risers)) take(risers[rank].variable);
    if (rank < std::ssize(fallers)) take(fallers[rank].variable);
  }
  for (const Index variable : next) is_chosen_[variable] = false;
  return next;
}

void WorkingSet::compute_kernel() {
  const Index count = size(), padded = round_up(count, simd::kSmoPadding);
  // An odd number of cache lines a row spreads a tile's rows over the cache's sets.
  const Index stride = padded | simd::kSmoPadding;
  storage_.ensure(count * stride);
  values_ = {storage_.data(), count, padded, stride};
  std::vector<Index> rows(count);
  for (Index i = 0; i < count; ++i) {
    rows[i] = problem_.rows[variables_[i]];
    std::fill(values_.row(i) + count, values_.row(i) + padded, 0.0);
  }
  columns_->select(rows);
  columns_->prepare(rows, rows_);

  const int threads = threads_for(kernel_.entry_cost() * count * count / 16);
  parallel_blocks(count, kQueryBlock / 4, threads, [&](Range part, int worker) {
    for (Index first = 0; first < count; first += kReferenceBlock) {
      const Range block{first, std::min(count, first + kReferenceBlock)};
      columns_->fill(rows_, part, block, values_.row_range(part).col_range(block),
                     scratch_[worker]);
    }
  });
}

Index WorkingSet::optimise(DualState& state, double tolerance, Index max_steps) {
  enum { kDiagonal, kLower, kUpper, kCoefficient, kResidual, kRise, kFall, kVectorCount };
  const Index padded = values_.cols;
  vectors_.ensure(kVectorCount * padded);
  std::ranges::fill(vectors_, 0.0);
  const MatrixView<double> v{vectors_.data(), kVectorCount, padded};
  for (Index i = 0; i < padded; ++i) {
    if (i < size()) {
      const Index variable = variables_[i];
      v(kDiagonal, i) = values_(i, i);
      v(kLower, i) = problem_.lower[variable];
      v(kUpper, i) = problem_.upper[variable];
      v(kCoefficient, i) = state.coefficients()[variable];
      v(kResidual, i) = state.residual(state.place_of(variable));
      require_finite_kernel(std::isfinite(4 * v(kDiagonal, i)));
    }
    v(kRise, i) = simd::rise_offset(v(kCoefficient, i), v(kUpper, i), problem_.epsilon);
    v(kFall, i) = simd::fall_offset(v(kCoefficient, i), v(kLower, i), problem_.epsilon);
  }
  const simd::Subproblem subproblem{
      .size = padded,
      .kernel = values_.data,
      .kernel_stride = values_.stride,
      .diagonal = v.row(kDiagonal),
      .lower = v.row(kLower),
      .upper = v.row(kUpper),
      .epsilon = problem_.epsilon,
      .coefficients = v.row(kCoefficient),
      .residuals = v.row(kResidual),
      .rise_offsets = v.row(kRise),
      .fall_offsets = v.row(kFall),
  };
  const Index steps = simd::routines<simd::SmoRoutines>().optimise(
      subproblem, tolerance, std::min(max_steps, kMaxRoundSteps));

  largest_term_ = 0;
  for (Index i = 0; i < size(); ++i) {
    largest_term_ = std::max(largest_term_, std::abs(v(kCoefficient, i) * v(kDiagonal, i)));
  }
  const Index moved = state.assign(variables_, v.row(kCoefficient), v.row(kResidual));
  capacity_ = next_capacity(kernel_, problem_.size(), moved);
  return steps;
}

}  // namespace fastml::svm
