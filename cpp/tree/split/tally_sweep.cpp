#include "tree/split/tally_sweep.hpp"

#include <algorithm>
#include <bit>

#include "tree/split/categories.hpp"

namespace fastml::tree {
namespace {

constexpr Index kMaxSortedRows = 48;
// With no more codes than this and half the rows, each code has a bin of its own.
constexpr Index kFreeBins = 32;
constexpr Index kMinBinBits = 4, kMaxBinBits = 12;
// Each run of promising bins costs a pass over the rows, so a run may hold this share of them.
constexpr Index kRunsPerLevel = 16;
constexpr Index kMinRunRows = 24;

// About the root of the rows in each bin, less a margin. Noise moves a side's sums by that much,
// so the bound cannot tell wider bins apart.
int bin_bits(Index rows) {
  const int row_bits = std::bit_width<std::uint64_t>(rows);
  return std::clamp<int>(std::min(row_bits - 2, row_bits / 2 + 2), kMinBinBits, kMaxBinBits);
}

}  // namespace

// Takes the best of these left sides, if it beats the best so far. Returns its place, or -1.
Index TallySweep::offer(const Tally* lefts, Index count) {
  gains_.ensure(count + kPadding);
  const TallyCut cut = tallies_.best_cut(*node_, limits_, lefts, count, to_beat_, gains_.data());
  if (cut.place >= 0) {
    found_ = true;
    best_ = {cut.gain};
    to_beat_ = cut.gain + node_->tolerance;
  }
  return cut.place;
}

void TallySweep::search_numbers(const Code* codes, CodeRange range, bool has_missing) {
  const Index count = rows_of(node_->total);
  search({codes, node_->tallies, count}, range, 0, 0);
  if (!has_missing) return;

  // Missing values go left if they come first.
  shifted_codes_.ensure(count + kPadding);
  Code* shifted = shifted_codes_.data();
  for (Index i = 0; i < count; ++i) {
    shifted[i] = codes[i] == range.high ? 0 : codes[i] - range.low + 1;
  }
  const bool was_found = std::exchange(found_, false);
  search({shifted, node_->tallies, count}, routines_.range_of(shifted, count), 0, 0);
  if (found_) best_ = {best_.gain, best_.code + range.low - 1, true};
  found_ |= was_found;
}

// `before` is the tally of the node's rows that have lower codes than all of these.
void TallySweep::search(Rows rows, CodeRange range, Tally before, int depth) {
  const Code span = range.high - range.low;
  if (rows.count <= std::min(kMaxSortedRows, routines_.small_sort_limit) && span >= rows.count &&
      span < kSmallSortCodes) {
    return search_sorted(rows, range.low, before);
  }
  const bool is_exact = span < std::min(rows.count, Index{1} << kMaxBinBits) / 2 + kFreeBins;
  const int shift = is_exact ? 0 : std::max<int>(std::bit_width(span) - bin_bits(rows.count), 0);
  const Index bins = (span >> shift) + 1;
  Level& level = levels_[depth];
  level.lefts.ensure(4 * (bins + 2 * kPadding));
  Tally* lefts = level.lefts.data() + kPadding;
  tallies_.sum_bins(rows.codes, rows.tallies, rows.count, range.low, shift, bins, before, lefts);
  if (shift == 0) {
    if (const Index bin = offer(lefts, bins); bin >= 0) best_.code = range.low + bin;
    return;
  }

  // The best cut between bins is met again in its bin, where an earlier tie comes first.
  gains_.ensure(bins + kPadding);
  const TallyCut coarse = tallies_.best_cut(*node_, limits_, lefts, bins, to_beat_, gains_.data());
  if (coarse.place >= 0) to_beat_ = std::max(to_beat_, coarse.gain - node_->tolerance);
  lefts[-1] = before;
  level.promising.ensure(bins);
  const std::uint32_t* bin = level.promising.data();
  const std::uint32_t* const end =
      bin + tallies_.list_promising(*node_, lefts, bins, to_beat_ - node_->tolerance,
                                    level.promising.data());

  const Index most_rows =
      std::max(rows.count / kRunsPerLevel, std::min(kMinRunRows, rows.count / 2));
  while (bin < end) {
    const Index first = *bin++;
    const auto rows_up_to = [&](Index last) { return rows_of(lefts[last] - lefts[first - 1]); };
    while (bin < end && rows_up_to(*bin) <= most_rows) ++bin;
    const Index last = bin[-1], count = rows_up_to(last);
    level.codes.ensure(count + kPadding);
    level.tallies.ensure(count + kPadding);
    Code* codes = level.codes.data();
    const Index low = range.low + (first << shift), high = range.low + ((last + 1) << shift) - 1;
    routines_.list_within(
        rows.codes, rows.count,
        {static_cast<Code>(low), static_cast<Code>(std::min<Index>(high, range.high))}, codes);
    CodeRange own{UINT32_MAX, 0};
    for (Index i = 0; i < count; ++i) {
      level.tallies[i] = rows.tallies[codes[i]];
      const Code code = codes[i] = rows.codes[codes[i]];
      own = {std::min(own.low, code), std::max(own.high, code)};
    }
    search({codes, level.tallies.data(), count}, own, lefts[first - 1], depth + 1);
  }
}

void TallySweep::search_sorted(Rows rows, Code low, Tally before) {
  Key keys[kMaxSortedRows + 1];
  Tally lefts[kMaxSortedRows + kPadding];
  routines_.sort_small(rows.codes, rows.count, low, keys);
  keys[rows.count] = UINT64_MAX;
  for (Index i = 0; i < rows.count; ++i) {
    before += rows.tallies[position_of(keys[i])];
    // An empty side is no cut.
    lefts[i] = before & -Tally{code_of(keys[i]) != code_of(keys[i + 1])};
  }
  std::fill_n(lefts + rows.count, kPadding / 2, 0);
  if (const Index last = offer(lefts, rows.count); last >= 0) best_.code = code_of(keys[last]);
}

double TallySweep::search_categories(const Code* codes, CodeRange range, bool is_id,
                                     std::vector<Code>& order) {
  constexpr Index kRoom = kMaxCategories + 1 + kPadding;
  const Index count = rows_of(node_->total), bins = range.high - range.low + 1;
  Tally sums[4 * kRoom], groups[kRoom];
  Code own_codes[kRoom];
  tallies_.sum_bins(codes, node_->tallies, count, range.low, 0, bins, 0, sums);
  Index present = 0;
  for (Tally bin = 0, before = 0; bin < static_cast<Tally>(bins); before = sums[bin++]) {
    groups[present] = sums[bin] - before;
    own_codes[present] = static_cast<Code>(bin);
    present += sums[bin] != before;
  }

  double credibility = 1;
  if (is_id) {
    std::uint32_t ones[kRoom];
    std::fill_n(ones, bins, 0);
    for (Index i = 0; i < count; ++i) ones[codes[i] - range.low] += ones_of(node_->tallies[i]) > 0;
    Spread spread{static_cast<double>(count)};
    for (Index g = 0; g < present; ++g) spread.add_group(rows_of(groups[g]), ones[own_codes[g]]);
    spread.squares = spread.sum;
    credibility = spread.credibility();
    if (credibility == 0) return 0;
    to_beat_ /= credibility;
  }

  // By the share of the first class, and then by code. Unequal shares differ by 2^-42 or more.
  double keys[kRoom];
  for (Index g = 0; g < present; ++g) {
    const double weight = weight_of(groups[g]);
    keys[g] = (weight - ones_of(groups[g])) / weight + g * 0x1p-51;
  }
  std::uint32_t places[kRoom];
  routines_.rank_distinct(keys, present, places);
  for (Index g = 0; g < present; ++g) sums[places[g]] = groups[g];
  for (Tally place = 0, left = 0; place < static_cast<Tally>(present); ++place) {
    sums[place] = left += sums[place];
  }
  std::fill_n(sums + present, kPadding / 2, 0);
  if (const Index last = offer(sums, present); last >= 0) {
    best_.code = static_cast<Code>(last);
    order.resize(present);
    for (Index g = 0; g < present; ++g) order[places[g]] = range.low + own_codes[g];
  }
  return credibility;
}

}  // namespace fastml::tree
