#include "evasion/single_moves.hpp"

#include <bit>
#include <numeric>

namespace fastml::evasion {
namespace {

// Two such shares of the cost exceed all of it, however they were rounded.
constexpr double kOverHalf = 0.501;

}  // namespace

void SingleMoves::list_moves() {
  dear_.clear();
  moves_.assign(1, {-1, -1});
  const auto is_cheap = [](double share) { return share < kOverHalf; };
  for (Index a = 0; a < std::ssize(subforest_.axes); ++a) {
    const Subforest::Axis& axis = subforest_.axes[a];
    if (!row_.forest.levels(axis.column) && !row_.whole[axis.column]) continue;
    const auto shares = subforest_.shares.begin();
    const auto first = shares + axis.first_state, end = shares + axis.end_state;
    if (std::count_if(first, end, is_cheap) != 1) continue;
    const Index own = std::find_if(first, end, is_cheap) - shares, start = std::ssize(moves_);
    for (Index state = axis.first_state; state < axis.end_state; ++state) {
      if (state != own) moves_.push_back({a, state});
    }
    dear_.push_back({a, own, start, std::ssize(moves_)});
  }
}

bool SingleMoves::goes_right(Index a, Index state, Index cut) const {
  const Subforest::Axis& axis = subforest_.axes[a];
  if (!row_.forest.levels(axis.column)) return cut - axis.first_cut < state - axis.first_state;
  return row_.forest.goes_right(subforest_.cuts[cut], subforest_.values[state], row_.features);
}

void SingleMoves::find_sides(Range moves, Index& work) {
  constexpr std::uint64_t kAll = ~std::uint64_t{0};
  sides_.assign(2 * subforest_.cuts.size(), kAll);
  for (const Dear& dear : dear_) {
    const Subforest::Axis& axis = subforest_.axes[dear.axis];
    const Index first = std::max(dear.first_move, moves.begin);
    const Index end = std::min(dear.end_move, moves.end);
    for (Index cut = axis.first_cut; cut < axis.end_cut; ++cut, ++work) {
      const bool is_right = goes_right(dear.axis, dear.own_state, cut);
      std::uint64_t across = 0;
      for (Index move = first; move < end; ++move) {
        const std::uint64_t bit = goes_right(dear.axis, moves_[move].state, cut) != is_right;
        across |= bit << (move - moves.begin);
      }
      sides_[2 * cut + is_right] = ~across;
      sides_[2 * cut + !is_right] = across;
    }
  }
}

void SingleMoves::add_highest_leaves(Range moves, Index& work) {
  const Index splits = std::ssize(subforest_.splits);
  double highest[kWordBits];
  for (const Index root : subforest_.roots) {
    std::fill_n(highest, moves.size(), -kInfinity);
    visits_.assign(1, {root, ~std::uint64_t{0} >> (kWordBits - moves.size())});
    for (; !visits_.empty(); ++work) {
      auto [place, reaching] = visits_.back();
      visits_.pop_back();
      if (place < splits) {
        const Subforest::Split& split = subforest_.splits[place];
        for (const int side : {0, 1}) {
          const std::uint64_t some = reaching & sides_[2 * split.cut + side];
          if (some) visits_.push_back({split.children[side], some});
        }
        continue;
      }
      for (const double height = subforest_.heights[place - splits]; reaching;
           reaching &= reaching - 1) {
        double& own = highest[std::countr_zero(reaching)];
        own = std::max(own, height);
      }
    }
    for (Index k = 0; k < moves.size(); ++k) excesses_[moves.begin + k] += highest[k];
  }
}

bool SingleMoves::measure(const Contest& contest, double needed, Index& work) {
  if (!subforest_.is_priced) return false;
  list_moves();
  if (dear_.empty()) return false;
  const double offset = std::inner_product(contest.weights.begin(), contest.weights.end(),
                                           subforest_.settled.begin(), -needed);
  const auto operations = static_cast<double>(row_.forest.trees() + goal_.margins() + 16);
  const double rounding = 4 * operations * std::numeric_limits<double>::epsilon() *
                              (goal_.scores.size + std::abs(offset)) +
                          std::numeric_limits<double>::min();
  excesses_.assign(moves_.size(), offset + rounding);
  for (Index first = 0, count = std::ssize(moves_); first < count; first += kWordBits) {
    const Range moves{first, std::min(first + kWordBits, count)};
    find_sides(moves, work);
    add_highest_leaves(moves, work);
  }
  return true;
}

bool SingleMoves::make_best_move(Point& point) const {
  if (dear_.size() < subforest_.axes.size()) return false;
  const auto [axis, state] = moves_[std::ranges::max_element(excesses_) - excesses_.begin()];
  if (axis >= 0) point[subforest_.axes[axis].column] = subforest_.values[state];
  return true;
}

bool SingleMoves::narrow(Box& box) const {
  const Index mark = box.mark();
  for (const auto [a, own_state, first_move, end_move] : dear_) {
    const Subforest::Axis& axis = subforest_.axes[a];
    if (row_.forest.levels(axis.column)) {
      for (Index move = first_move; move < end_move; ++move) {
        const auto level = static_cast<Index>(subforest_.values[moves_[move].state]);
        if (excesses_[move] < 0) box.remove_level(axis.column, level);
      }
      continue;
    }
    // An interval can lose only its ends.
    const Index to_cut = axis.first_cut - axis.first_state;
    Index first = axis.first_state, last = axis.end_state - 1;
    for (Index move = first_move; first < own_state && excesses_[move] < 0; ++move) ++first;
    for (Index move = end_move - 1; last > own_state && excesses_[move] < 0; --move) --last;
    if (first > axis.first_state) box.narrow(subforest_.cuts[first - 1 + to_cut], true);
    if (last < axis.end_state - 1) box.narrow(subforest_.cuts[last + to_cut], false);
  }
  return box.mark() > mark;
}

}  // namespace fastml::evasion
