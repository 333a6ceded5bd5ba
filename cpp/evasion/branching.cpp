#include "evasion/branching.hpp"

namespace fastml::evasion {
namespace {

// The steps in one round of the relaxation. All other boxes inherit the multipliers of the root.
constexpr Index kRootSteps = 30, kSteps = 16;
// A box gets another round if the last left at most this share of its excess, or cut off at least
// this share of its cuts.
constexpr double kGoodFall = 0.8, kGoodNarrowing = 0.1;
// Offering a point to the record takes about as long as this many visits to nodes.
constexpr Index kOfferWorkPerTree = 20;

}  // namespace

Branching::Branching(const Row& row, const Goal& goal, Record& record, double bound,
                     SplitPlaces& places)
    : row_(row),
      goal_(goal),
      record_(record),
      box_(row),
      subforest_(row, goal),
      single_moves_(row, goal, subforest_),
      relaxation_(row, goal, subforest_, places) {
  const Index margins = goal.margins();
  if (goal.targeted) {
    cases_.push_back({{0, std::vector(margins, 1 / static_cast<double>(margins))}, {}, bound});
    return;
  }
  for (Index which = 0; which < margins; ++which) cases_.push_back({{which, {1.0}}, {}, bound});
  // The closest rival is the likeliest to win, which spares the others work.
  const std::vector<double> totals = record.margins_at(row.origin);
  std::ranges::stable_sort(cases_, {},
                           [&](const Case& at) { return -totals[at.contest.first_margin]; });
}

double Branching::bound() const {
  return std::min(record_.loss(), std::ranges::min_element(cases_, {}, &Case::bound)->bound);
}

bool Branching::offer(const Point& point) {
  const double loss = record_.loss();
  record_.offer(point);
  work_ += kOfferWorkPerTree * row_.forest.trees();
  return record_.loss() < loss;
}

Branching::Outcome Branching::examine(Contest& contest, Multipliers& multipliers, bool is_root) {
  for (double before = kInfinity;;) {
    if (work_ >= last_work_ || is_answered()) return Outcome::kStopped;
    check_cancelled();
    const double limit = record_.has_budget() ? record_.limit() : most_loss();
    if (box_.cost() > limit) {
      beyond_ = std::min(beyond_, box_.cost());
      return Outcome::kDropped;
    }
    work_ += subforest_.prune(box_, limit, contest);
    beyond_ = std::min(beyond_, subforest_.beyond);
    const double lead = record_.has_budget() ? -most_loss() : 0;
    double needed = 0;
    for (Index k = 0; k < std::ssize(contest.weights); ++k) {
      const double own = goal_.needed(contest.first_margin + k, lead);
      if (subforest_.ceilings[k] < own) return Outcome::kDropped;
      needed += contest.weights[k] * own;
    }
    if (subforest_.splits.empty()) {
      // All points within the limit have the same margins, and this one costs least.
      record_.offer(box_.nearest());
      return Outcome::kDropped;
    }

    subforest_.find_states(box_, limit);
    Point point = box_.nearest();
    if (single_moves_.measure(contest, needed, work_)) {
      if (single_moves_.excess() < 0) return Outcome::kDropped;
      if (single_moves_.make_best_move(point) && offer(point)) continue;
      if (single_moves_.narrow(box_)) continue;
    }
    relaxation_.start(multipliers, contest, needed);
    const bool has_point = relaxation_.descend(is_root ? kRootSteps : kSteps, point, work_);
    relaxation_.save(multipliers);
    if (relaxation_.excess() < 0) return Outcome::kDropped;
    if (has_point && offer(point)) continue;
    if (contest.weights.size() > 1) relaxation_.reweigh(contest);
    const auto cut_off = static_cast<double>(relaxation_.narrow(box_));
    const bool is_falling =
        before < kInfinity ? relaxation_.excess() < kGoodFall * before : is_root;
    if (!is_falling && cut_off <= kGoodNarrowing * static_cast<double>(subforest_.cuts.size())) {
      return Outcome::kSplit;
    }
    before = relaxation_.excess();
  }
}

bool Branching::probe(Case& at) {
  box_.restore(0);
  beyond_ = kInfinity;
  Outcome outcome = examine(at.contest, at.multipliers, true);
  std::vector<Branch> open;
  for (Branch branch{0, {}, at.contest, at.multipliers}; outcome != Outcome::kStopped;) {
    if (outcome == Outcome::kSplit) {
      branch.mark = box_.mark();
      branch.side = relaxation_.choose_split();
      open.push_back(branch);
      open.back().side.right = !branch.side.right;
    } else if (open.empty()) {
      break;
    } else {
      branch = std::move(open.back());
      open.pop_back();
      box_.restore(branch.mark);
    }
    // Narrowing may have emptied a side since the cut was found open.
    const auto [node, right] = branch.side;
    if (row_.goes_right(node, box_.nearest()) != right &&
        box_.cost_across(node, right) == kInfinity) {
      outcome = Outcome::kDropped;
      continue;
    }
    box_.narrow(node, right);
    outcome = examine(branch.contest, branch.multipliers, false);
  }
  if (outcome == Outcome::kStopped) return false;
  at.bound = std::max(at.bound, std::nextafter(most_loss(), kInfinity));
  // Under L-infinity nothing changes until another leaf comes within reach.
  if (row_.norm == Norm::kMax && !record_.has_budget()) at.bound = std::max(at.bound, beyond_);
  return true;
}

bool Branching::probe(double loss, Index max_work, bool any_will_do) {
  loss_ = loss;
  last_work_ = work_ + max_work;
  any_will_do_ = any_will_do;
  for (Case& at : cases_) {
    if (at.bound <= most_loss() && !probe(at)) return is_answered();
  }
  return true;
}

}  // namespace fastml::evasion
