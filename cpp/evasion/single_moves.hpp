// A bound for each move of the columns of which only one can change.
//
// A column is *dear* if any change to it takes over half of the cost that the box leaves, as with
// categories under a small budget. A *move* puts one dear column in another state, or is none. For
// each move, every tree picks its highest leaf on its own, with all other dear columns unchanged.
// One pass over the subforest serves 64 moves, where branching would take them a few at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "evasion/subforest.hpp"

namespace fastml::evasion {

class SingleMoves {
 public:
  SingleMoves(const Row& row, const Goal& goal, const Subforest& subforest)
      : row_(row), goal_(goal), subforest_(subforest) {}

  // Bounds the moves of the subforest as it is now. False if no column is dear. Adds to `work`.
  bool measure(const Contest& contest, double needed, Index& work);

  // The highest bound, less what is needed. Rounding is allowed for.
  double excess() const { return std::ranges::max(excesses_); }
  // If all open columns are dear, the bounds are exact. Then this makes the best move in `point`.
  bool make_best_move(Point& point) const;
  // Takes from the box the moves that cannot be high enough. False if it could take none.
  bool narrow(Box& box) const;

 private:
  struct Move {
    Index axis, state;
  };
  // A dear column, its state at the box's nearest point, and its places in `moves_`.
  struct Dear {
    Index axis, own_state, first_move, end_move;
  };
  // A node of the subforest, and a bit for each move that reaches it.
  struct Visit {
    Index place;
    std::uint64_t moves;
  };

  void list_moves();
  bool goes_right(Index axis, Index state, Index cut) const;
  void find_sides(Range moves, Index& work);
  void add_highest_leaves(Range moves, Index& work);

  const Row& row_;
  const Goal& goal_;
  const Subforest& subforest_;
  std::vector<Dear> dear_;
  // The first is the move that changes nothing.
  std::vector<Move> moves_;
  std::vector<double> excesses_;
  // By cut and side: the moves at hand that can take it.
  std::vector<std::uint64_t> sides_;
  std::vector<Visit> visits_;
};

}  // namespace fastml::evasion
