#include "evasion/box.hpp"

#include <bit>

namespace fastml::evasion {

Box::Box(const Row& row)
    : row_(row),
      lower_(row.lower, row.lower + row.forest.columns()),
      upper_(row.upper, row.upper + row.forest.columns()),
      nearest_(row.origin) {
  for (Index column = 0; column < row.forest.columns(); ++column) {
    const Index start = std::ssize(sets_);
    set_starts_.push_back(start);
    sets_.resize(start + row.forest.words(column));
    for (Index level = 0; level < row.forest.levels(column); ++level) {
      const std::uint64_t is_valid = row.can_take(column, level);
      sets_[start + level / kWordBits] |= is_valid << (level % kWordBits);
    }
  }
}

Index Box::first_level(const Node& split, bool right) const {
  const std::uint64_t* goes_right = row_.forest.right_levels(split);
  const std::uint64_t* set = &sets_[set_starts_[split.column]];
  for (Index word = 0; word < row_.forest.words(split.column); ++word) {
    const std::uint64_t left_over = set[word] & (right ? goes_right[word] : ~goes_right[word]);
    if (left_over) return word * kWordBits + std::countr_zero(left_over);
  }
  return -1;
}

double Box::cost_across(Index node, bool right) const {
  const Node& split = row_.forest[node];
  const Index column = split.column;
  const double from = nearest_[column];
  if (std::isnan(from)) return kInfinity;
  if (split.tests_levels()) {
    const Index level = first_level(split, right);
    return level < 0 ? kInfinity : row_.moved(cost_, column, from, static_cast<double>(level));
  }
  const double to = right ? split.above : split.below;
  const bool is_valid = lower_[column] <= to && to <= upper_[column] && std::isfinite(to);
  return is_valid ? row_.moved(cost_, column, from, to) : kInfinity;
}

void Box::narrow(Index node, bool right) {
  const Node& split = row_.forest[node];
  const Index column = split.column;
  const double from = nearest_[column];
  if (std::isnan(from)) return;
  trail_.push_back({column, lower_[column], upper_[column], from, cost_});
  double to = from;
  if (split.tests_levels()) {
    if (row_.goes_right(node, nearest_) != right) {
      to = static_cast<double>(std::max<Index>(first_level(split, right), 0));
    }
    const std::uint64_t* goes_right = row_.forest.right_levels(split);
    std::uint64_t* set = &sets_[set_starts_[column]];
    for (Index word = 0; word < row_.forest.words(column); ++word) {
      saved_sets_.push_back(set[word]);
      set[word] &= right ? goes_right[word] : ~goes_right[word];
    }
  } else if (right) {
    lower_[column] = std::max(lower_[column], split.above);
    to = std::max(from, split.above);
  } else {
    upper_[column] = std::min(upper_[column], split.below);
    to = std::min(from, split.below);
  }
  if (to == from) return;
  cost_ = row_.moved(cost_, column, from, to);
  nearest_[column] = to;
}

void Box::narrow_to_leaf(Index leaf) {
  const Forest& forest = row_.forest;
  for (Index node = leaf, parent; (parent = forest[node].parent) >= 0; node = parent) {
    narrow(parent, forest[parent].children[1] == node);
  }
}

void Box::remove_level(Index column, Index level) {
  trail_.push_back({column, lower_[column], upper_[column], nearest_[column], cost_});
  std::uint64_t* set = &sets_[set_starts_[column]];
  saved_sets_.insert(saved_sets_.end(), set, set + row_.forest.words(column));
  set[level / kWordBits] &= ~(std::uint64_t{1} << (level % kWordBits));
}

void Box::restore(Index mark) {
  for (; std::ssize(trail_) > mark; trail_.pop_back()) {
    const Saved& saved = trail_.back();
    lower_[saved.column] = saved.lower;
    upper_[saved.column] = saved.upper;
    nearest_[saved.column] = saved.nearest;
    cost_ = saved.cost;
    for (Index word = row_.forest.words(saved.column); word-- > 0; saved_sets_.pop_back()) {
      sets_[set_starts_[saved.column] + word] = saved_sets_.back();
    }
  }
}

}  // namespace fastml::evasion
