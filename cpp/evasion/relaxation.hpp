// A bound on the height of any point of a subforest, by Lagrange multipliers.
//
// Each tree picks a leaf and each column a state, all on their own. But a tree pays a *toll* for
// each side of a split that it takes, and a column earns the tolls of all the sides that its state
// is on. Under L1 and L2 a column also pays a *price* for its share of the cost, and the price of
// the whole is refunded. At a real point within the limit the columns earn all that the trees pay,
// so the sum of the best picks is a bound, for any tolls and price that are not negative.
//
// Subgradient steps with momentum lower that sum. Its least value is that of the linear relaxation
// of the mixed-integer programme of Kantchelian, Tygar and Joseph (2016).
#pragma once

#include <cstdint>
#include <vector>

#include "evasion/subforest.hpp"

namespace fastml::evasion {

// They carry over to the next subforest, which has mostly the same splits.
struct Multipliers {
  struct Split {
    std::int32_t node;
    double tolls[2];
  };
  std::vector<Split> splits;
  double price = 0;
};

// By split of the forest: its place in the multipliers at hand, if they have it. Other entries may
// hold anything, so one serves row after row.
using SplitPlaces = std::vector<std::uint32_t>;

// One side of a split of the forest.
struct Side {
  Index node;
  bool right;
};

class Relaxation {
 public:
  Relaxation(const Row& row, const Goal& goal, const Subforest& subforest, SplitPlaces& places);

  // Takes up the subforest as it is now. The aim is a bound below `needed`.
  void start(const Multipliers& multipliers, const Contest& contest, double needed);
  // Takes steps, until the aim is reached or the columns pick a point that is high enough, which
  // is then written to `point` and makes this return true. Adds to `work`.
  bool descend(Index steps, Point& point, Index& work);

  // The least bound so far, less what is needed. Rounding is allowed for.
  double excess() const { return best_; }
  void save(Multipliers& multipliers) const;
  // Cuts off each number's outer states if they cannot be high enough. Returns how many.
  Index narrow(Box& box);
  // Where the picks disagree most, and the side that the columns favour.
  Side choose_split() const;
  // Shifts weight to the margins that the trees' picks leave lowest.
  void reweigh(Contest& contest) const;

 private:
  double pick_leaves(const std::vector<double>& tolls);
  double pick_states(double price);
  double rounding() const;
  double height_of_states() const;
  double update_direction();

  const Row& row_;
  const Goal& goal_;
  const Subforest& subforest_;
  // The height of the settled trees, less what is needed.
  double offset_ = 0;
  double best_ = kInfinity, price_ = 0, best_price_ = 0;
  // At the last picks: the sum of all tolls, and that of the states' shares of the cost.
  double total_toll_ = 0, share_ = 0;
  // By split and side.
  std::vector<double> tolls_, best_tolls_, direction_;
  // By split, then by leaf: the most that a tree can make of it.
  std::vector<double> tops_;
  // By split: the side of that leaf. By cut: the side of the column's state.
  std::vector<std::uint8_t> tree_sides_, sides_;
  // By cut: what its right side earns more than its left, and how often it was picked of late.
  std::vector<double> earnings_, right_shares_;
  // By state: what it earns, less its price. By axis: the best state.
  std::vector<double> profits_;
  std::vector<Index> states_;
  // By leaf: how often it was picked.
  std::vector<double> picks_;
  SplitPlaces& places_;
};

}  // namespace fastml::evasion
