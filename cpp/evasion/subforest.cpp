#include "evasion/subforest.hpp"

#include <bit>

namespace fastml::evasion {
namespace {

// Narrowing the box to both sides of a split takes about as long as this many visits to nodes.
constexpr Index kForkWork = 6;

}  // namespace

Subforest::Subforest(const Row& row, const Goal& goal)
    : row_(row),
      goal_(goal),
      open_cuts_(ceil_div(row.forest.cuts(), kWordBits)),
      cut_places_(row.forest.cuts()) {}

void Subforest::prefetch(Index node) const {
  if (!row_.forest.is_leaf(node)) return __builtin_prefetch(&row_.forest[node]);
  const Index leaf = node - row_.forest.first_leaf();
  __builtin_prefetch(goal_.scores.values.row(leaf));
  __builtin_prefetch(&goal_.scores.slack[leaf]);
}

Subforest::Branch Subforest::add_leaf(Index node, const Contest& contest) {
  double height = 0;
  for (Index k = 0; k < std::ssize(contest.weights); ++k, ++work_) {
    const double margin = goal_.margin(node, contest.first_margin + k);
    highest_[k] = std::max(highest_[k], margin);
    height += contest.weights[k] * margin;
  }
  leaves.push_back(node);
  heights.push_back(height);
  return {~static_cast<std::int32_t>(leaves.size() - 1), height, height};
}

Subforest::Branch Subforest::join(const Fork& fork, const Branch& second, const Contest& contest) {
  const Branch& first = fork.first;
  bool is_same = first.place < 0 && second.place < 0 && first.lowest == second.lowest;
  for (Index k = 0; is_same && k < std::ssize(contest.weights); ++k) {
    const Index which = contest.first_margin + k;
    is_same = goal_.margin(leaves[~first.place], which) == goal_.margin(leaves.back(), which);
  }
  if (is_same) {
    leaves.pop_back();
    heights.pop_back();
    return first;
  }
  Split& split = splits.emplace_back(Split{static_cast<std::int32_t>(fork.node), 0, {}});
  split.children[fork.first_is_right] = first.place;
  split.children[!fork.first_is_right] = second.place;
  const Branch both{static_cast<std::int32_t>(splits.size() - 1),
                    std::min(first.lowest, second.lowest), std::max(first.highest, second.highest)};
  spreads.push_back(both.highest - both.lowest);
  return both;
}

Subforest::Branch Subforest::prune_tree(Box& box, Index tree, double limit,
                                        const Contest& contest) {
  const Forest& forest = row_.forest;
  for (Index node = forest.root(tree);;) {
    for (; !forest.is_leaf(node); ++work_) {
      const bool right = row_.goes_right(node, box.nearest());
      const double across = box.cost_across(node, !right);
      if (across <= limit && across < kInfinity) {
        forks_.push_back({node, box.mark(), right, false, {}});
        prefetch(forest[node].children[!right]);
        box.narrow(node, right);
        work_ += kForkWork;
      } else {
        beyond = std::min(beyond, across);
      }
      node = forest[node].children[right];
    }
    Branch done = add_leaf(node, contest);
    for (; !forks_.empty() && forks_.back().has_first; forks_.pop_back()) {
      done = join(forks_.back(), done, contest);
      box.restore(forks_.back().mark);
    }
    if (forks_.empty()) return done;
    Fork& fork = forks_.back();
    fork.has_first = true;
    fork.first = done;
    box.restore(fork.mark);
    box.narrow(fork.node, !fork.first_is_right);
    node = forest[fork.node].children[!fork.first_is_right];
  }
}

Index Subforest::prune(Box& box, double limit, const Contest& contest) {
  const Index margins = std::ssize(contest.weights);
  splits.clear();
  roots.clear();
  leaves.clear();
  heights.clear();
  spreads.clear();
  settled.assign(margins, 0);
  ceilings.assign(margins, 0);
  highest_.resize(margins);
  beyond = kInfinity;
  work_ = 1;
  for (Index tree = 0; tree < row_.forest.trees(); ++tree) {
    if (margins == 1 && !goal_.depends_on(tree, contest.first_margin)) continue;
    std::ranges::fill(highest_, -kInfinity);
    const std::int32_t root = prune_tree(box, tree, limit, contest).place;
    for (Index k = 0; k < margins; ++k) {
      ceilings[k] += highest_[k];
      if (root < 0) settled[k] += highest_[k];
    }
    if (root >= 0) {
      roots.push_back(root);
    } else {
      leaves.pop_back();
      heights.pop_back();
    }
  }
  for (Split& split : splits) {
    for (std::int32_t& child : split.children) {
      if (child < 0) child = static_cast<std::int32_t>(splits.size()) + ~child;
    }
  }
  return work_;
}

void Subforest::add_states(const Box& box, double spare, Axis& axis) {
  const Forest& forest = row_.forest;
  const Index column = axis.column;
  const double nearest = box.nearest()[column], spent = row_.cost(column, nearest);
  const auto add = [&](double value) {
    values.push_back(value);
    shares.push_back(is_priced ? (row_.cost(column, value) - spent) / spare : 0);
  };
  axis.first_state = std::ssize(values);
  if (forest.levels(column)) {
    for (Index level = 0; level < forest.levels(column); ++level) {
      if (box.has_level(column, level)) add(static_cast<double>(level));
    }
  } else {
    double least = nearest;
    for (Index cut = axis.first_cut; cut < axis.end_cut; ++cut) {
      add(std::min(least, forest[cuts[cut]].below));
      least = std::max(nearest, forest[cuts[cut]].above);
    }
    add(least);
  }
  axis.end_state = std::ssize(values);
}

void Subforest::find_states(const Box& box, double limit) {
  const Forest& forest = row_.forest;
  for (const Split& split : splits) {
    const Index cut = forest.cut_of(split.node);
    open_cuts_[cut / kWordBits] |= std::uint64_t{1} << (cut % kWordBits);
  }
  cuts.clear();
  axes.clear();
  for (Index word = 0; word < std::ssize(open_cuts_); ++word) {
    for (std::uint64_t& bits = open_cuts_[word]; bits; bits &= bits - 1) {
      const Index cut = word * kWordBits + std::countr_zero(bits), place = std::ssize(cuts);
      cut_places_[cut] = static_cast<std::int32_t>(place);
      cuts.push_back(forest.split_of(cut));
      const Index column = forest[cuts.back()].column;
      if (axes.empty() || axes.back().column != column) axes.push_back({column, place, 0, 0, 0});
      axes.back().end_cut = place + 1;
    }
  }
  for (Split& split : splits) split.cut = cut_places_[forest.cut_of(split.node)];

  // The box's own cost is rounded, so it is taken to leave a little more.
  const double spare = limit * (1 + kCostRounding) - box.cost();
  is_priced = row_.norm != Norm::kMax && std::isnormal(spare);
  values.clear();
  shares.clear();
  for (Axis& axis : axes) add_states(box, spare, axis);
}

}  // namespace fastml::evasion
