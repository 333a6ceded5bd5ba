// Set splits. Categories are put in order of their mean target and then cut like numbers, which
// finds the best set for two classes and for squared error (Fisher 1958; Breiman et al. 1984,
// section 9.4). With more classes or outputs, each of a few gives an order of its own.
#pragma once

#include <span>
#include <vector>

#include "base/random.hpp"
#include "tree/data/problem.hpp"

namespace fastml::tree {

// Sums of unweighted targets over groups of rows, for a one-way analysis of variance.
struct Spread {
  double rows, squares = 0;
  double groups = 0, sum = 0, explained = 0;

  void add_group(double group_rows, double group_sum) {
    groups += 1;
    sum += group_sum;
    explained += group_sum * group_sum / group_rows;
  }
  // The share of the variance between the groups that is not owed to chance; 0 if all may be.
  double credibility() const;
};

// The categories of one column in one node. Missing values are one more.
class CategoryGroups {
 public:
  // Groups the rows by their codes, which must stay in place. Returns the number of groups.
  Index load(const Column& column, std::span<const Code> codes);

  // Orders the groups by their mean of one slot: a regression output, or a class's indicator.
  void order_by(Index slot, const Sample& sample, std::span<const Row> rows);
  void shuffle(RandomStream& random);

  // The share of a gain along the current order that is not owed to chance; 0 if all may be.
  double credibility() const;

  // ranks[i] = the place of row i's group in the order.
  void write_ranks(Code* ranks);
  // The groups' codes, in order.
  void list_codes(std::vector<Code>& codes) const;

 private:
  struct Group {
    Code code;
    Index rows = 0;
    double weight = 0, weighted_sum = 0, sum = 0;
  };

  std::span<const Code> codes_;
  std::vector<Group> groups_;
  // Per code: its group or its place, valid only for the codes in groups_.
  std::vector<Code> place_;
  double squares_ = 0;
};

// The slots by which to order categories in a node that predicts `value`.
void choose_order_slots(const Targets& targets, const double* value, std::vector<Index>& slots);

}  // namespace fastml::tree
