#include "tree/split/categories.hpp"

#include <algorithm>
#include <cmath>

namespace fastml::tree {
namespace {

constexpr std::size_t kMaxOrders = 8;
// The variance within categories starts from this many rows' worth of the node's own variance, so
// that a few repeated names that happen to agree prove nothing.
constexpr double kPriorRows = 4;
// The F ratio must exceed 1 by this many of its standard deviations under pure noise.
constexpr double kDeviations = 2;

}  // namespace

Index CategoryGroups::load(const Column& column, std::span<const Code> codes) {
  if (place_.size() <= column.missing) place_.resize(column.missing + Index{1});
  codes_ = codes;
  groups_.clear();
  for (const Code code : codes) {
    Code& place = place_[code];
    if (place >= groups_.size() || groups_[place].code != code) {
      place = static_cast<Code>(groups_.size());
      groups_.push_back({code});
    }
  }
  return std::ssize(groups_);
}

void CategoryGroups::order_by(Index slot, const Sample& sample, std::span<const Row> rows) {
  const Targets& targets = sample.targets;
  const auto target = [&](Row row) -> double {
    if (!targets.labels) return targets.values[row * targets.outputs + slot];
    const std::int32_t* labels = targets.labels + row * targets.outputs;
    return targets.outputs == 1 ? *labels == slot
                                : std::count(labels, labels + targets.outputs, slot);
  };
  for (Code place = 0; place < groups_.size(); ++place) {
    groups_[place] = {groups_[place].code};
    place_[groups_[place].code] = place;
  }
  const double origin = target(rows[0]);
  double squares = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Group& group = groups_[place_[codes_[i]]];
    const double weight = sample.weights[rows[i]], offset = target(rows[i]) - origin;
    ++group.rows;
    group.weight += weight;
    group.weighted_sum += weight * offset;
    group.sum += offset;
    squares += offset * offset;
  }
  squares_ = squares;
  std::ranges::sort(groups_, {}, [](const Group& group) {
    const double mean = group.weighted_sum / group.weight;
    return std::pair(std::isnan(mean) ? 0 : mean, group.code);
  });
}

void CategoryGroups::shuffle(RandomStream& random) {
  random.shuffle(groups_.data(), std::ssize(groups_));
}

double CategoryGroups::credibility() const {
  Spread spread{static_cast<double>(codes_.size()), squares_};
  for (const Group& group : groups_) spread.add_group(group.rows, group.sum);
  return spread.credibility();
}

// Noise alone gives F near 1, and 1 - 1/F is the share that is real. Weights are left out, as a
// bootstrap's repeats of a row are no evidence.
double Spread::credibility() const {
  const double total = squares - sum * sum / rows, between = explained - sum * sum / rows;
  if (!(between > 0)) return 0;
  const double freedom = rows - groups + kPriorRows;
  const double within = (total - between + kPriorRows * total / (rows - 1)) / freedom;
  const double chance = 1 + kDeviations * std::sqrt(2 / (groups - 1) + 2 / freedom);
  return std::clamp(1 - chance * within * (groups - 1) / between, 0.0, 1.0);
}

void CategoryGroups::write_ranks(Code* ranks) {
  for (Code place = 0; place < groups_.size(); ++place) place_[groups_[place].code] = place;
  for (std::size_t i = 0; i < codes_.size(); ++i) ranks[i] = place_[codes_[i]];
}

void CategoryGroups::list_codes(std::vector<Code>& codes) const {
  codes.clear();
  for (const Group& group : groups_) codes.push_back(group.code);
}

void choose_order_slots(const Targets& targets, const double* value, std::vector<Index>& slots) {
  slots.clear();
  for (Index slot = 0; slot < targets.width; ++slot) {
    if (!targets.labels || (0 < value[slot] && value[slot] < 1)) slots.push_back(slot);
  }
  if (targets.labels && slots.size() > kMaxOrders) {
    std::ranges::sort(slots, {}, [&](Index slot) { return std::pair(-value[slot], slot); });
  }
  // Two classes give one order and its reverse.
  const bool two_classes = targets.labels && slots.size() == 2;
  slots.resize(two_classes ? 1 : std::min(slots.size(), kMaxOrders));
}

}  // namespace fastml::tree
