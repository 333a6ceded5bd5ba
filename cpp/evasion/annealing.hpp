// Good points without a proof: simulated annealing on the lead, within a limit on the cost.
//
// A move carries the point across a few splits on one tree's path. Only a move that helps that
// tree, or saves cost, is put to the others, and only to those whose path tests a moved column.
// Under L1 and L2 cost has a price, which adapts to keep the point near the limit.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/random.hpp"
#include "evasion/record.hpp"

namespace fastml::evasion {

class Annealing {
 public:
  Annealing(const Row& row, const Goal& goal, Record& record, RandomStream random);

  // Starts from the record, drawn within `limit`, for about `max_work` visits to nodes. Without
  // a budget it stops at the first win within the limit.
  void run(double limit, Index max_work);

 private:
  void start();
  double edge(Index column, double direction, double distance) const;
  void mark_path(Index tree, bool is_used);
  void move(Index column, double value);
  bool cross(Index node);
  bool propose_crossing();
  bool propose_return();
  Index changed_column();
  void fit_to_limit();
  double evaluate();
  void accept();
  void reject();

  const Row& row_;
  const Goal& goal_;
  Record& record_;
  RandomStream random_;
  double limit_ = 0;
  Index work_ = 0;
  // What a helpful move typically gains for its tree: the unit of temperature and price.
  double unit_ = 0;
  // Of the whole limit, in units.
  double price_;

  Point point_;
  double cost_ = 0;
  std::vector<Index> leaves_;
  std::vector<double> totals_;
  // For each column, the set of trees whose path tests it.
  Index tree_words_;
  std::vector<std::uint64_t> users_;

  // The move on trial: the columns with their old values, and the trees with their new leaves.
  std::vector<std::pair<Index, double>> moved_;
  std::vector<std::pair<Index, Index>> new_leaves_;
  std::vector<double> new_totals_;
  double new_cost_ = 0;
  std::vector<Index> path_;
};

}  // namespace fastml::evasion
