#include "sgd/pass.hpp"

#include <vector>

#include "base/parallel.hpp"
#include "base/prefetch.hpp"
#include "loss/pointwise.hpp"
#include "sgd/lazy_weights.hpp"

namespace fastml::sgd {
namespace {

// Keeps one wild row from overflowing the weights before the rate has fallen.
constexpr double kMaxGradient = 1e12;
// A batch of more rows is summed in blocks of this size, by all threads.
constexpr Index kBlockRows = 1024;
constexpr Index kRowsBetweenChecks = 256;
// Shuffled rows miss the cache, and the processor cannot guess the next.
constexpr Index kPrefetchRows = 4;
constexpr Index kPrefetchBytes = 1024;

template <class T>
[[gnu::always_inline]] inline void prefetch_row(MatrixView<const T> x, Index row, Index entries) {
  prefetch(x.row(row), entries * sizeof(T));
}

template <class T>
[[gnu::always_inline]] inline void prefetch_row(CsrView<T> x, Index row, Index entries) {
  prefetch(x.row(row).values, entries * sizeof(T) + kCacheLine);
  prefetch(x.row(row).columns, entries * sizeof(std::int32_t) + kCacheLine);
}

// The default exponents are roots, which cost far less than a general power.
double power(double base, double exponent) {
  if (exponent == 0.25) return std::sqrt(std::sqrt(base));
  return exponent == 0.5 ? std::sqrt(base) : std::pow(base, exponent);
}

template <class Rows>
class Pass {
 public:
  Pass(Rows x, const Lesson& lesson, const Settings& settings, const Learner& learner)
      : x_(x),
        lesson_(lesson),
        settings_(settings),
        learner_(learner),
        intercept_(*learner.intercept),
        weights_(learner.weights.data(), learner.sums.empty() ? nullptr : learner.sums.data(),
                 learner.pulled.data(), x.cols) {}

  double run() {
    const Index count = std::ssize(lesson_.order);
    Index step = learner_.step, unchecked = 0;
    for (Index first = 0; first < count; first += settings_.batch_size, ++step) {
      const Range batch{first, first + std::min(count - first, settings_.batch_size)};
      rate_ = rate_at(step);
      batch.size() > kBlockRows ? step_by_sum(batch) : step_by_rows(batch);
      if (0 < settings_.average_from && settings_.average_from <= step) {
        weights_.count_in_sum();
        learner_.sums.back() += intercept_;
      }
      if ((unchecked += batch.size()) >= kRowsBetweenChecks) {
        check_cancelled();
        unchecked = 0;
      }
    }
    weights_.settle();
    *learner_.intercept = intercept_;
    return loss_;
  }

 private:
  struct Sum {
    std::vector<double> move;
    double intercept_move = 0;
    double loss = 0;
  };

  double rate_at(Index step) const {
    const double first = learner_.rate, slowdown = settings_.slowdown;
    if (settings_.schedule == Schedule::optimal) return first / (1 + first * slowdown * (step - 1));
    if (settings_.schedule == Schedule::invscaling) return first / power(step, slowdown);
    return first;
  }

  // The multiple of the row that it alone would add to the weights. Adds its loss to `total`.
  double move_for(Index at, double& total) const {
    if (at + kPrefetchRows < std::ssize(lesson_.order)) {
      const Index next = lesson_.order[at + kPrefetchRows];
      prefetch_row(x_, next, prefetched_entries_);
      __builtin_prefetch(&lesson_.targets[next]);
      __builtin_prefetch(&lesson_.weights[next]);
    }
    const Index row = lesson_.order[at];
    double target = lesson_.targets[row], weight = lesson_.weights[row];
    if (const auto& side = learner_.side) {
      // A table, as a branch on shuffled labels would be mispredicted.
      const double targets[] = {negative_target_, 1};
      const double weights[] = {side->negative_weight, side->positive_weight};
      const bool is_positive = target == side->positive;
      target = targets[is_positive];
      weight *= weights[is_positive];
    }
    const double score = weights_.dot(x_, row) + intercept_;
    const auto loss = loss::evaluate(settings_.loss, score, target);
    total += weight * loss.value;
    const double descent = -weight * std::clamp(loss.gradient, -kMaxGradient, kMaxGradient);
    if (settings_.schedule < Schedule::pa1 || descent == 0) return descent * rate_;

    double square = 0;
    linear::for_entries(x_, row, [&](Index, double value) { square += value * value; });
    if (settings_.schedule == Schedule::pa2) return descent * loss.value / (square + 0.5 / rate_);
    return square > 0 ? descent * std::min(rate_, loss.value / square) : 0;
  }

  void decay() {
    weights_.decay(std::max(1 - rate_ * settings_.l2, 0.0));
    if (!learner_.pulled.empty()) learner_.pulled.back() += rate_ * settings_.l1;
  }

  void step_by_rows(Range batch) {
    const double share = batch.size() == 1 ? 1 : 1.0 / batch.size();
    for (Index at = 0; at < batch.size(); ++at) {
      moves_[at] = share * move_for(batch.begin + at, loss_);
    }
    decay();
    for (Index at = 0; at < batch.size(); ++at) {
      weights_.add(x_, lesson_.order[batch.begin + at], moves_[at]);
      intercept_ += settings_.intercept_rate * moves_[at];
    }
    if (learner_.pulled.empty()) return;
    for (Index at = batch.begin; at < batch.end; ++at) {
      weights_.pull_to_zero(x_, lesson_.order[at], learner_.pulled.back());
    }
  }

  void step_by_sum(Range batch) {
    const double entries = batch.size() * linear::entries_per_row(x_);
    // Each part has a dense sum, which must not cost more than its rows.
    const auto max_parts = std::clamp<Index>(entries / x_.cols / 4, 1, kMaxSumParts);
    const auto summarise = [&](Range range, int) {
      Sum part{std::vector<double>(x_.cols)};
      for (Index at = batch.begin + range.begin; at < batch.begin + range.end; ++at) {
        if (at % kRowsBetweenChecks == 0) check_cancelled();
        const double move = move_for(at, part.loss);
        if (move != 0) linear::add_row(x_, lesson_.order[at], move, part.move.data());
        part.intercept_move += move;
      }
      return part;
    };
    const auto merge = [](Sum& left, const Sum& right) {
      for (std::size_t j = 0; j < left.move.size(); ++j) left.move[j] += right.move[j];
      left.intercept_move += right.intercept_move;
      left.loss += right.loss;
    };
    const Sum sum = parallel_sum(batch.size(), kBlockRows, threads_for(4 * entries), summarise,
                                 merge, max_parts);
    const MatrixView<const double> move{sum.move.data(), 1, x_.cols};
    decay();
    weights_.add(move, 0, 1.0 / batch.size());
    intercept_ += settings_.intercept_rate * sum.intercept_move / batch.size();
    loss_ += sum.loss;
    if (!learner_.pulled.empty()) weights_.pull_to_zero(move, 0, learner_.pulled.back());
  }

  Rows x_;
  const Lesson lesson_;
  const Settings settings_;
  const Learner learner_;
  double intercept_;
  LazyWeights weights_;
  // A classifier may also learn by regression on 1 and -1.
  const double negative_target_ = loss::is_of_two_classes(settings_.loss.kind) ? 0 : -1;
  // A length that varied with the row would cost a mispredicted branch.
  const Index prefetched_entries_ =
      std::min<Index>(linear::entries_per_row(x_), kPrefetchBytes / sizeof(typename Rows::Value));
  double rate_ = 0;
  double loss_ = 0;
  double moves_[kBlockRows];
};

}  // namespace

template <class Rows>
double run_pass(Rows x, const Lesson& lesson, const Settings& settings, const Learner& learner) {
  return Pass<Rows>(x, lesson, settings, learner).run();
}

template double run_pass(MatrixView<const float>, const Lesson&, const Settings&, const Learner&);
template double run_pass(MatrixView<const double>, const Lesson&, const Settings&, const Learner&);
template double run_pass(CsrView<float>, const Lesson&, const Settings&, const Learner&);
template double run_pass(CsrView<double>, const Lesson&, const Settings&, const Learner&);

}  // namespace fastml::sgd
