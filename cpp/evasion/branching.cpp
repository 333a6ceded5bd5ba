#include "evasion/branching.hpp"

#include <functional>
#include <queue>
#include <tuple>

namespace fastml::evasion {

Branching::Branching(const Row& row, const Goal& goal, Record& record)
    : row_(row),
      goal_(goal),
      record_(record),
      box_(row),
      homes_(row.forest.trees()),
      picks_(row.forest.trees() * goal.margins()),
      heights_(picks_.size()),
      totals_(goal.margins()) {}

bool Branching::improves(Index tree, Index leaf) const {
  for (Index which = 0; which < goal_.margins(); ++which) {
    if (goal_.margin(leaf, which) > heights_[tree * goal_.margins() + which]) return true;
  }
  return false;
}

void Branching::pick(Index tree, Index leaf) {
  for (Index which = 0; which < goal_.margins(); ++which) {
    const Index at = tree * goal_.margins() + which;
    if (const double height = goal_.margin(leaf, which); height > heights_[at]) {
      heights_[at] = height;
      picks_[at] = leaf;
    }
  }
}

// Summed afresh in the order of the trees: rounding is monotone, so no real point sums higher.
double Branching::lead() {
  for (Index which = 0; which < goal_.margins(); ++which) {
    double total = 0;
    for (Index at = which; at < std::ssize(heights_); at += goal_.margins()) total += heights_[at];
    totals_[which] = total;
  }
  work_ += std::ssize(heights_) / 16;
  return goal_.lead(totals_.data());
}

Branching::Relaxation Branching::relax(double limit, double floor) {
  Relaxation result{kInfinity, 0, -1, kInfinity};
  if (box_.cost() > limit) return result;
  double reach = record_.has_budget() ? limit : std::max(floor, box_.cost());
  std::ranges::fill(heights_, -kInfinity);
  waiting_.clear();
  for (Index tree = 0; tree < row_.forest.trees(); ++tree) {
    homes_[tree] = -1;
    const double beyond = box_.walk(tree, limit, work_, [&](Index leaf, double cost) {
      if (homes_[tree] < 0) homes_[tree] = leaf;
      if (cost <= reach) {
        pick(tree, leaf);
      } else if (improves(tree, leaf)) {
        waiting_.push_back({cost, tree, leaf});
      }
    });
    result.beyond = std::min(result.beyond, beyond);
  }
  check_cancelled();

  // Admit the cheapest leaves until the picks win.
  const auto is_later = [](const Leaf& a, const Leaf& b) {
    return std::tie(a.cost, a.node) > std::tie(b.cost, b.node);
  };
  std::ranges::make_heap(waiting_, is_later);
  for (result.lead = lead(); result.lead < 0 && !waiting_.empty(); waiting_.pop_back(), ++work_) {
    std::ranges::pop_heap(waiting_, is_later);
    const Leaf& leaf = waiting_.back();
    if (!improves(leaf.tree, leaf.node)) continue;
    pick(leaf.tree, leaf.node);
    reach = leaf.cost;
    result.lead = lead();
  }
  result.bound = record_.loss_of(reach, result.lead);
  if (result.bound < kInfinity) result.split = choose_split();
  return result;
}

// Each tree votes, with what its pick gains, for the first split at which the pick leaves the
// nearest point. The column with the most votes is split where its weightiest voter asks.
Index Branching::choose_split() {
  struct Ballot {
    double total = 0, largest = 0;
    Index node = -1;
  };
  const Forest& forest = row_.forest;
  std::vector<Ballot> ballots(forest.columns());
  const Index decisive = goal_.decisive(totals_.data());
  const Index first = goal_.targeted ? 0 : decisive;
  const Index last = goal_.targeted ? goal_.margins() : decisive + 1;
  for (Index tree = 0; tree < forest.trees(); ++tree) {
    for (Index which = first; which < last; ++which) {
      const Index at = tree * goal_.margins() + which;
      const double gain = heights_[at] - goal_.margin(homes_[tree], which);
      if (!(gain > 0)) continue;
      Index fork = homes_[tree];
      for (Index other = picks_[at]; fork != other; ++work_) {
        Index& later = fork > other ? fork : other;
        later = forest[later].parent;
      }
      Ballot& ballot = ballots[forest[fork].column];
      ballot.total += gain;
      if (gain > ballot.largest) ballot = {ballot.total, gain, fork};
    }
  }
  work_ += forest.columns() / 8;
  return std::ranges::max_element(ballots, {}, &Ballot::total)->node;
}

void Branching::enter(Index branch) {
  box_.restore(0);
  for (; branch >= 0; branch = branches_[branch].parent, ++work_) {
    box_.narrow(branches_[branch].node, branches_[branch].right);
  }
}

void Branching::offer_leaf(Index leaf) {
  const Index mark = box_.mark();
  box_.narrow_to_leaf(leaf);
  record_.offer(box_.nearest());
  box_.restore(mark);
}

double Branching::first_bound() {
  // Near leaves usually settle it, so the limit starts low and doubles the distance.
  double limit = record_.has_budget() ? record_.limit() : 0;
  Relaxation root = relax(limit, 0);
  while (root.bound == kInfinity && root.beyond < kInfinity && !record_.has_budget()) {
    const double floor = limit;
    limit = std::max(root.beyond, limit * row_.cost_of(2));
    root = relax(limit, floor);
  }
  if (root.bound < kInfinity && row_.forest.trees() == 1) {
    // One tree's pick is a real point, and so the optimum.
    offer_leaf(picks_[goal_.decisive(totals_.data())]);
  }
  return root.bound;
}

double Branching::refine(double bound, Index max_work) {
  // The least bound first; among equals the newest, which dives to a real point.
  using Entry = std::tuple<double, Index, Index>;  // bound, minus the branch, its split
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
  const auto examine = [&](Index branch, double floor) {
    enter(branch);
    const Relaxation relaxed = relax(record_.limit(), floor);
    if (!(relaxed.bound < record_.loss())) return;
    if (relaxed.split < 0) return record_.offer(box_.nearest());
    open.emplace(relaxed.bound, -branch, relaxed.split);
  };
  work_ = 0;
  examine(-1, bound);
  while (!open.empty() && std::get<0>(open.top()) < record_.loss()) {
    const auto [floor, minus_branch, split] = open.top();
    if (work_ >= max_work) return floor;
    open.pop();
    enter(-minus_branch);
    const bool stays_right = row_.goes_right(split, box_.nearest());
    for (const bool right : {stays_right, !stays_right}) {
      branches_.push_back({-minus_branch, split, right});
      examine(std::ssize(branches_) - 1, floor);
    }
  }
  return record_.loss();
}

}  // namespace fastml::evasion
