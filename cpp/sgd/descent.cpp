#include "sgd/descent.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "base/errors.hpp"
#include "base/parallel.hpp"
#include "sgd/lazy_weights.hpp"

namespace fastml::sgd {
namespace {

// The rate of a learner that has stalled is divided by this, down to the floor.
constexpr double kRateDivisor = 5;
constexpr double kLeastRate = 1e-6;

}  // namespace

Descent::Descent(std::vector<Learner> learners, const Settings& settings, const Patience& patience,
                 std::optional<RandomBits> random)
    : learners_(std::move(learners)),
      progress_(learners_.size(), {.best = std::numeric_limits<double>::infinity()}),
      settings_(settings),
      patience_(patience),
      random_(random) {
  for_active(learners_[0].weights.size(),
             [&](Learner& learner, Progress& progress) { progress.penalty = penalty(learner); });
}

template <class Body>
void Descent::for_active(double operations, const Body& body) {
  const Index count = std::ssize(learners_);
  parallel_for(count, count > 1 ? threads_for(count * operations) : 1, [&](Index k, int) {
    if (learners_[k].rate > 0) body(learners_[k], progress_[k]);
  });
}

bool Descent::has_stopped() const {
  return std::ranges::none_of(learners_, [](const Learner& learner) { return learner.rate > 0; });
}

void Descent::shuffle(std::span<Index> order) {
  if (!random_ || settings_.batch_size >= std::ssize(order)) return;
  // These are the draws of NumPy's shuffle, so a stored model goes on learning as it did.
  for (std::uint64_t last = order.size() - 1; last > 0; --last) {
    const std::uint64_t mask = ~std::uint64_t{0} >> std::countl_zero(last);
    std::uint64_t other;
    do {
      other =
          mask & (last >> 32 ? random_->next64(random_->state) : random_->next32(random_->state));
    } while (other > last);
    std::swap(order[last], order[other]);
  }
}

template <class Rows>
void Descent::run_pass(Rows x, const Lesson& lesson) {
  const Index rows = std::ssize(lesson.order);
  for_active(rows * (4 * linear::entries_per_row(x) + 40) + x.cols,
             [&](Learner& learner, Progress& progress) {
               progress.loss += sgd::run_pass(x, lesson, settings_, learner);
               learner.step += ceil_div(rows, settings_.batch_size);
             });
  rows_in_epoch_ += rows;
}

// Not finite if any weight is not, whatever the settings.
double Descent::penalty(const Learner& learner) const {
  const auto& routines = simd::routines<simd::RowMathTable, double>();
  const Index size = std::ssize(learner.weights);
  const auto of_part = [&](Range part, int) {
    const double* weights = learner.weights.data() + part.begin;
    double sum =
        settings_.l2 > 0 ? settings_.l2 / 2 * routines.dot(weights, weights, part.size()) : 0;
    if (settings_.l1 > 0 || settings_.l2 == 0)
      sum += settings_.l1 * routines.sum_of_sizes(weights, part.size());
    return sum;
  };
  return parallel_sum(size, kWeightsPerItem, threads_for(size), of_part,
                      [](double& left, double right) { left += right; });
}

void Descent::judge(Learner& learner, Progress& progress, double badness) const {
  progress.stalls = badness > progress.best - *patience_.tol ? progress.stalls + 1 : 0;
  progress.best = std::min(progress.best, badness);
  if (progress.stalls < patience_.epochs) return;
  const bool goes_on = patience_.slows_down_first && learner.rate > kLeastRate;
  learner.rate = goes_on ? learner.rate / kRateDivisor : 0;
  progress.stalls = 0;
}

double Descent::end_epoch(std::span<const double> scores) {
  const Index rows = std::exchange(rows_in_epoch_, 0);
  for_active(learners_[0].weights.size(), [&](Learner& learner, Progress& progress) {
    // The losses were taken along the way, so the penalty is too, as far as is known.
    const double before = std::exchange(progress.penalty, penalty(learner));
    progress.objective = std::exchange(progress.loss, 0) / rows + (before + progress.penalty) / 2;
    require(std::isfinite(progress.objective) && std::isfinite(*learner.intercept),
            "Floating-point under-/overflow occurred: the descent diverged. Scale the data, for "
            "example with StandardScaler, or lower eta0.");
    if (!patience_.tol) return;
    judge(learner, progress,
          scores.empty() ? progress.objective : -scores[&learner - learners_.data()]);
  });
  double total = 0;
  for (const Progress& progress : progress_) total += progress.objective;
  return total / progress_.size();
}

template void Descent::run_pass(MatrixView<const float>, const Lesson&);
template void Descent::run_pass(MatrixView<const double>, const Lesson&);
template void Descent::run_pass(CsrView<float>, const Lesson&);
template void Descent::run_pass(CsrView<double>, const Lesson&);

}  // namespace fastml::sgd
