#include "evasion/relaxation.hpp"

#include <numeric>

namespace fastml::evasion {
namespace {

// A step is sized to bring the bound this far below what is needed, in trees' mean spreads
// (Polyak).
constexpr double kAim = 0.3;
// It is taken at this rate, which decays whenever some steps in a row find no lower bound.
constexpr double kFirstRate = 0.7, kRateDecay = 0.8;
constexpr Index kPatience = 3;
constexpr double kMomentum = 0.7;
// The first price, as a share of all trees' spreads, and the most that a step changes it.
constexpr double kFirstPrice = 0.1, kPriceRate = 0.1;
// The weight of the newest step in the record of the columns' sides.
constexpr double kRecency = 0.1;
// The columns' picks are tried as a point once in this many steps.
constexpr Index kStepsPerTrial = 3;
// A split without tolls still has this share of its spread at stake.
constexpr double kLeastStake = 0.1;

}  // namespace

Relaxation::Relaxation(const Row& row, const Goal& goal, const Subforest& subforest,
                       SplitPlaces& places)
    : row_(row), goal_(goal), subforest_(subforest), places_(places) {
  places_.resize(row.forest.first_leaf());
}

void Relaxation::start(const Multipliers& multipliers, const Contest& contest, double needed) {
  const auto& splits = subforest_.splits;
  const auto& known = multipliers.splits;
  for (std::uint32_t at = 0; at < known.size(); ++at) places_[known[at].node] = at;
  tolls_.assign(2 * splits.size(), 0);
  for (Index i = 0; i < std::ssize(splits); ++i) {
    const std::uint32_t at = places_[splits[i].node];
    if (at < known.size() && known[at].node == splits[i].node) {
      std::copy_n(known[at].tolls, 2, &tolls_[2 * i]);
    }
  }
  price_ = subforest_.is_priced ? multipliers.price : 0;
  if (subforest_.is_priced && price_ == 0) price_ = kFirstPrice * subforest_.total_spread();
  offset_ = std::inner_product(contest.weights.begin(), contest.weights.end(),
                               subforest_.settled.begin(), -needed);
  best_ = kInfinity;
  direction_.assign(tolls_.size(), 0);
  tops_.resize(splits.size());
  tops_.insert(tops_.end(), subforest_.heights.begin(), subforest_.heights.end());
  picks_.assign(subforest_.leaves.size(), 0);
  tree_sides_.resize(splits.size());
  sides_.resize(subforest_.cuts.size());
  earnings_.resize(sides_.size());
  right_shares_.assign(sides_.size(), 0.5);
  profits_.resize(subforest_.values.size());
  states_.resize(subforest_.axes.size());
}

// The trees' part of the bound, and what the columns would earn on the left of every split.
double Relaxation::pick_leaves(const std::vector<double>& tolls) {
  std::ranges::fill(earnings_, 0);
  double left_tolls = 0, right_tolls = 0;
  const Subforest::Split* splits = subforest_.splits.data();
  const double* toll = tolls.data();
  double *tops = tops_.data(), *earnings = earnings_.data();
  std::uint8_t* sides = tree_sides_.data();
  for (Index i = 0, count = std::ssize(tree_sides_); i < count; ++i, toll += 2) {
    const double left = tops[splits[i].children[0]] - toll[0];
    const double right = tops[splits[i].children[1]] - toll[1];
    tops[i] = std::max(left, right);
    earnings[splits[i].cut] += toll[1] - toll[0];
    left_tolls += toll[0];
    right_tolls += toll[1];
    sides[i] = right > left;
  }
  total_toll_ = left_tolls + right_tolls;
  double total = left_tolls;
  for (const Index root : subforest_.roots) total += tops[root];
  return total;
}

// The columns' part of the bound.
double Relaxation::pick_states(double price) {
  const Forest& forest = row_.forest;
  const double *shares = subforest_.shares.data(), *earnings = earnings_.data();
  double* profits = profits_.data();
  std::uint8_t* sides = sides_.data();
  double total = price, share = 0;
  for (Index a = 0; a < std::ssize(states_); ++a) {
    const auto [column, first_cut, end_cut, first_state, end_state] = subforest_.axes[a];
    Index best = first_state;
    if (forest.levels(column)) {
      const auto is_right = [&](Index cut, Index state) {
        return forest.goes_right(subforest_.cuts[cut], subforest_.values[state], row_.features);
      };
      for (Index state = first_state; state < end_state; ++state) {
        profits[state] = -price * shares[state];
        for (Index cut = first_cut; cut < end_cut; ++cut) {
          profits[state] += is_right(cut, state) * earnings[cut];
        }
        if (profits[state] > profits[best]) best = state;
      }
      for (Index cut = first_cut; cut < end_cut; ++cut) sides[cut] = is_right(cut, best);
    } else {
      double earned = 0, most = profits[best] = -price * shares[best];
      for (Index cut = first_cut, state = first_state + 1; cut < end_cut; ++cut, ++state) {
        earned += earnings[cut];
        const double profit = profits[state] = earned - price * shares[state];
        best = profit > most ? state : best;
        most = std::max(most, profit);
      }
      const Index first_left = first_cut + best - first_state;
      for (Index cut = first_cut; cut < end_cut; ++cut) sides[cut] = cut < first_left;
    }
    states_[a] = best;
    total += profits[best];
    share += shares[best];
  }
  share_ = share;
  return total;
}

// No term of the bound passes through more operations than this, and no partial result that
// matters is larger: a state whose price exceeds all tolls loses to the one that costs nothing.
double Relaxation::rounding() const {
  const Index operations =
      std::ssize(tops_) + std::ssize(profits_) + row_.forest.trees() + goal_.margins() + 16;
  const double size = goal_.scores.size + std::abs(offset_) + 4 * total_toll_ + 2 * price_;
  return 4 * static_cast<double>(operations) * std::numeric_limits<double>::epsilon() * size +
         std::numeric_limits<double>::min();
}

double Relaxation::height_of_states() const {
  const auto& splits = subforest_.splits;
  double total = 0;
  for (Index at : subforest_.roots) {
    while (at < std::ssize(splits)) at = splits[at].children[sides_[splits[at].cut]];
    total += tops_[at];
  }
  return total;
}

// A toll should rise where only the tree takes its side, and fall where only the column does.
// Returns the squared length of the direction, in which each split counts by its spread.
double Relaxation::update_direction() {
  const Subforest::Split* splits = subforest_.splits.data();
  const Index count = std::ssize(tree_sides_);
  double* direction = direction_.data();
  for (Index at : subforest_.roots) {
    for (; at < count; at = splits[at].children[tree_sides_[at]]) {
      direction[2 * at + tree_sides_[at]] += 1;
    }
    picks_[at - count] += 1;
  }
  // A toll of 0 cannot fall.
  const auto feasible = [](double change, double toll) {
    return std::max(change, toll > 0 ? -kInfinity : 0);
  };
  double length = 0;
  for (Index i = 0; i < count; ++i) {
    const double is_right = sides_[splits[i].cut];
    const double left = feasible(direction[2 * i] + is_right - 1, tolls_[2 * i]);
    const double right = feasible(direction[2 * i + 1] - is_right, tolls_[2 * i + 1]);
    direction[2 * i] = left;
    direction[2 * i + 1] = right;
    length += subforest_.spreads[i] * (left * left + right * right);
  }
  for (Index cut = 0; cut < std::ssize(sides_); ++cut) {
    right_shares_[cut] += kRecency * (sides_[cut] - right_shares_[cut]);
  }
  return length;
}

bool Relaxation::descend(Index steps, Point& point, Index& work) {
  const double aim =
      kAim * subforest_.total_spread() / static_cast<double>(subforest_.roots.size());
  double rate = kFirstRate;
  for (Index step = 0, idle = 0; step < steps; ++step) {
    work += std::ssize(tree_sides_) + std::ssize(profits_) / 2 + 2 * std::ssize(subforest_.roots);
    double excess = offset_ + pick_leaves(tolls_);
    excess += pick_states(price_);
    excess += rounding();
    if (excess < best_ || best_ == kInfinity) {
      best_ = excess;
      best_tolls_ = tolls_;
      best_price_ = price_;
      idle = 0;
      if (best_ < 0) return false;
    } else if (++idle >= kPatience) {
      idle = 0;
      rate *= kRateDecay;
    }
    if (step % kStepsPerTrial == 0 && share_ <= 1 && offset_ + height_of_states() >= 0) {
      for (Index a = 0; a < std::ssize(states_); ++a) {
        point[subforest_.axes[a].column] = subforest_.values[states_[a]];
      }
      return true;
    }
    const double length = update_direction();
    const double stride = length > 0 ? rate * (best_ + aim) / length : 0;
    for (Index i = 0; i < std::ssize(tree_sides_); ++i) {
      const double own = stride * subforest_.spreads[i];
      for (const Index side : {2 * i, 2 * i + 1}) {
        tolls_[side] = std::max(0.0, tolls_[side] + own * direction_[side]);
        direction_[side] *= kMomentum;
      }
    }
    price_ *= 1 + kPriceRate * std::min(share_ - 1, 1.0);
  }
  return false;
}

void Relaxation::save(Multipliers& multipliers) const {
  multipliers.splits.resize(subforest_.splits.size());
  for (Index i = 0; i < std::ssize(multipliers.splits); ++i) {
    multipliers.splits[i] = {subforest_.splits[i].node,
                             {best_tolls_[2 * i], best_tolls_[2 * i + 1]}};
  }
  multipliers.price = best_price_;
}

Index Relaxation::narrow(Box& box) {
  pick_leaves(best_tolls_);
  pick_states(best_price_);
  Index count = 0;
  for (Index a = 0; a < std::ssize(states_); ++a) {
    const Subforest::Axis& axis = subforest_.axes[a];
    if (row_.forest.levels(axis.column)) continue;
    const double least = profits_[states_[a]] - best_;
    Index first = axis.first_state, last = axis.end_state - 1;
    while (profits_[first] < least) ++first;
    while (profits_[last] < least) --last;
    const Index to_cut = axis.first_cut - axis.first_state;
    if (first > axis.first_state) box.narrow(subforest_.cuts[first - 1 + to_cut], true);
    if (last < axis.end_state - 1) box.narrow(subforest_.cuts[last + to_cut], false);
    count += axis.end_state - axis.first_state - (last - first + 1);
  }
  return count;
}

// A cut's stake is its tolls, times how often the column wavers at it. The column with the most at
// stake is split where half of that is on each side.
Side Relaxation::choose_split() const {
  std::vector<double> stakes(sides_.size());
  for (Index i = 0; i < std::ssize(tree_sides_); ++i) {
    const Index cut = subforest_.splits[i].cut;
    const double wavering = std::min(right_shares_[cut], 1 - right_shares_[cut]);
    stakes[cut] += wavering * (best_tolls_[2 * i] + best_tolls_[2 * i + 1] +
                               kLeastStake * subforest_.spreads[i]);
  }
  const auto stake_of = [&](const Subforest::Axis& axis) {
    return std::accumulate(stakes.begin() + axis.first_cut, stakes.begin() + axis.end_cut, 0.0);
  };
  const Subforest::Axis& axis = *std::ranges::max_element(subforest_.axes, {}, stake_of);
  Index cut = axis.first_cut;
  if (row_.forest.levels(axis.column)) {
    cut = std::max_element(stakes.begin() + cut, stakes.begin() + axis.end_cut) - stakes.begin();
  } else {
    for (double rest = stake_of(axis) / 2; cut + 1 < axis.end_cut && rest > stakes[cut]; ++cut) {
      rest -= stakes[cut];
    }
  }
  return {subforest_.cuts[cut], right_shares_[cut] > 0.5};
}

void Relaxation::reweigh(Contest& contest) const {
  // The lowest margin's weight grows by up to this factor against the highest one's.
  constexpr double kGrowth = 2;
  // No weight falls so far that it cannot recover.
  constexpr double kLeastWeight = 1e-3;
  const double steps = std::accumulate(picks_.begin(), picks_.end(), 0.0) /
                       static_cast<double>(subforest_.roots.size());
  if (steps == 0) return;
  std::vector<double> totals = subforest_.settled;
  for (Index leaf = 0; leaf < std::ssize(picks_); ++leaf) {
    for (Index k = 0; picks_[leaf] > 0 && k < std::ssize(totals); ++k) {
      const double margin = goal_.margin(subforest_.leaves[leaf], contest.first_margin + k);
      totals[k] += picks_[leaf] / steps * margin;
    }
  }
  const auto [lowest, highest] = std::ranges::minmax(totals);
  if (lowest == highest) return;
  double sum = 0;
  for (Index k = 0; k < std::ssize(totals); ++k) {
    const double ahead = (totals[k] - lowest) / (highest - lowest);
    contest.weights[k] = contest.weights[k] / (1 + (kGrowth - 1) * ahead) + kLeastWeight;
    sum += contest.weights[k];
  }
  for (double& weight : contest.weights) weight /= sum;
}

}  // namespace fastml::evasion
