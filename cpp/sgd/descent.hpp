// The epochs of stochastic gradient descent. Each class has its own learner, which stops by itself.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sgd/pass.hpp"

namespace fastml::sgd {

// A learner stalls after `epochs` in a row that gain less than `tol` on its best. Then it stops,
// or first goes on at lower rates.
struct Patience {
  std::optional<double> tol;
  Index epochs;
  bool slows_down_first;
};

// A stream of random bits that belongs to the caller.
struct RandomBits {
  void* state;
  std::uint64_t (*next64)(void* state);
  std::uint32_t (*next32)(void* state);
};

class Descent {
 public:
  // Without random bits the rows keep their order.
  Descent(std::vector<Learner> learners, const Settings& settings, const Patience& patience,
          std::optional<RandomBits> random);

  const std::vector<Learner>& learners() const { return learners_; }
  bool has_stopped() const;

  // An epoch is a shuffle, passes that cover the rows, and end_epoch().
  void shuffle(std::span<Index> order);

  template <class Rows>
  void run_pass(Rows x, const Lesson& lesson);

  // Returns the mean objective. Progress is judged by `scores`, for which higher is better, or by
  // the objective if there are none. Throws if a learner has diverged.
  double end_epoch(std::span<const double> scores);

 private:
  struct Progress {
    double loss = 0;
    double penalty = 0;
    double objective = 0;
    double best;
    Index stalls = 0;
  };

  double penalty(const Learner& learner) const;
  void judge(Learner& learner, Progress& progress, double badness) const;
  template <class Body>
  void for_active(double operations, const Body& body);

  std::vector<Learner> learners_;
  std::vector<Progress> progress_;
  Settings settings_;
  Patience patience_;
  std::optional<RandomBits> random_;
  Index rows_in_epoch_ = 0;
};

}  // namespace fastml::sgd
