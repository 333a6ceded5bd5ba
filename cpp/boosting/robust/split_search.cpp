#include "boosting/robust/split_search.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fastml::boosting::robust {

namespace {

// With fewer rows in one bin, a test for it is too often mispredicted to pay.
constexpr double kCrowdedShare = 0.9;

Index crowded_slot(const Column& column) {
  std::vector<std::int64_t> counts(column.slot_count());
  column.count_slots(column.slots.size(), counts);
  const auto most = std::ranges::max_element(counts);
  return *most >= kCrowdedShare * column.slots.size() ? most - counts.begin() : 0;
}

}  // namespace

NumberCuts find_cuts(const Column& column, const Reach& reach, std::span<const double> means) {
  const auto bins_up_to = [&](double value) {
    return static_cast<std::uint8_t>(std::ranges::upper_bound(means, value) - means.begin());
  };
  std::vector<Cut> cuts;
  if (std::isinf(reach.up) && std::isinf(reach.down)) return {};
  for (Index bin = 0; bin < std::ssize(column.edges); ++bin) {
    // Within the space between two bins, keep away from the side whose rows can come further.
    const double last = std::max(means[bin], std::nextafter(means[bin + 1], means[bin]));
    const double threshold =
        std::clamp(column.edges[bin] + (reach.up - reach.down) / 2, means[bin], last);
    cuts.push_back({threshold, bins_up_to(threshold - reach.up), static_cast<std::uint8_t>(bin + 1),
                    bins_up_to(threshold + reach.down)});
  }
  std::erase_if(cuts, [&](const Cut& cut) {
    return cut.surely_left == 0 && cut.maybe_left == std::ssize(means);
  });
  return {std::move(cuts), crowded_slot(column)};
}

template <class SlotOf>
void SplitSearch::summarise(const Members& members, Index slots, const SlotOf& slot_of,
                            Index skipped) {
  for (int pull = 0; pull < kPulls; ++pull) {
    histograms_[pull].assign(slots, {});
    Sums* cells = histograms_[pull].data();
    for (const auto& [row, derivatives] : members[pull]) {
      const Index slot = slot_of(row);
      if (slot != skipped) cells[slot] += Sums{derivatives.gradient, derivatives.hessian};
    }
  }
}

inline double SplitSearch::score_of(Sums lower, Sums higher) const {
  const double a = lower.hessian + settings_.l2, b = higher.hessian + settings_.l2;
  const bool is_valid = std::min(lower.hessian, higher.hessian) >= settings_.min_hessian &&
                        lower.gradient * b > higher.gradient * a;
  if (!is_valid) return 0;
  return (lower.gradient * lower.gradient * b + higher.gradient * higher.gradient * a) / (a * b);
}

void SplitSearch::numbers(std::int32_t at, const Column& column, const NumberCuts& cuts,
                          const Members& members, const std::array<Sums, kPulls>& totals,
                          Split& best) {
  // Each addition to one cell waits for the last, so a crowded bin gets what the others leave.
  const Index crowded = cuts.crowded_slot;
  summarise(
      members, column.slot_count(), [slots = column.slots.data()](Row r) { return slots[r]; },
      crowded ? crowded : -1);
  for (int pull = 0; crowded && pull < kPulls; ++pull) {
    std::vector<Sums>& cells = histograms_[pull];
    cells[crowded] = totals[pull] - std::accumulate(cells.begin(), cells.end(), Sums{});
  }
  Sums missing, present;
  for (std::vector<Sums>& cells : histograms_) {
    missing += std::exchange(cells[0], {});
    std::partial_sum(cells.begin(), cells.end(), cells.begin());
    present += cells.back();
  }

  const auto& [down, up, still] = histograms_;
  const Sums total = present + missing;
  const bool has_missing = missing.hessian > 0;
  Split own{.column = at, .right_slots = {}};
  const auto consider = [&](const Cut& cut, Sums left, bool left_is_lower, bool missing_left) {
    const Sums right = total - left;
    const double score = left_is_lower ? score_of(left, right) : score_of(right, left);
    if (score <= own.score) return;
    own.score = score;
    own.threshold = cut.threshold;
    own.missing_left = has_missing ? missing_left : left.hessian > right.hessian;
  };
  for (const Cut& cut : cuts.cuts) {
    for (const bool left_is_lower : {true, false}) {
      const Sums left = still[cut.left] + down[left_is_lower ? cut.maybe_left : cut.surely_left] +
                        up[left_is_lower ? cut.surely_left : cut.maybe_left];
      consider(cut, left, left_is_lower, false);
      if (has_missing) consider(cut, left + missing, left_is_lower, true);
    }
  }
  if (has_missing) {
    const Cut all{.threshold = HUGE_VAL, .surely_left = 0, .left = 0, .maybe_left = 0};
    for (const bool left_is_lower : {true, false}) consider(all, present, left_is_lower, false);
  }
  if (best.loses_to(own)) best = own;
}

// Orders the slots that the attacker cannot choose by their Newton steps, and tries each run from
// one end as the right child.
void SplitSearch::categories(std::int32_t at, const Column& column, const Rows& rows,
                             const Members& members, Split& best) {
  summarise(members, column.slot_count(), [&](Row row) {
    const double code = rows.x(row, at);
    return code >= 0 && code < static_cast<double>(column.categories) ? Index(code) + 1 : 0;
  });
  Sums total;
  for (const auto& cells : histograms_) total = std::accumulate(cells.begin(), cells.end(), total);

  const std::vector<std::uint8_t>& chosen = rows.reaches[at].slots;
  for (const bool left_is_lower : {true, false}) {
    const Pull stays = left_is_lower ? kUp : kDown, leaves = left_is_lower ? kDown : kUp;
    const auto staying = [&](std::uint32_t slot) {
      const Sums sums = histograms_[kNowhere][slot] + histograms_[stays][slot];
      return chosen.empty() || slot == 0 ? sums + histograms_[leaves][slot] : sums;
    };
    order_.clear();
    for (std::uint32_t slot = 0; slot < column.slot_count(); ++slot) {
      if ((!chosen.empty() && chosen[slot]) || staying(slot).hessian <= 0) continue;
      const double step = staying(slot).newton_step(settings_.l2);
      order_.emplace_back(left_is_lower ? -step : step, slot);
    }
    std::ranges::sort(order_);

    Split own{.column = at, .threshold = std::nan(""), .missing_left = true, .right_slots = {}};
    Sums right;
    Index length = 0;
    for (Index i = 0; i < std::ssize(order_); ++i) {
      right += staying(order_[i].second);
      const Sums left = total - right;
      const double score = left_is_lower ? score_of(left, right) : score_of(right, left);
      if (score > own.score) own.score = score, length = i + 1;
    }
    if (!best.loses_to(own)) continue;
    for (const auto& [step, slot] : std::span(order_).first(length)) {
      if (slot == 0) own.missing_left = false;
      if (slot != 0) own.right_slots.push_back(slot);
    }
    std::ranges::sort(own.right_slots);
    best = std::move(own);
  }
}

}  // namespace fastml::boosting::robust
