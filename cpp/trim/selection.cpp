#include "trim/selection.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/parallel.hpp"

namespace fastml::trim {
namespace {

using Key = std::uint64_t;

constexpr Index kBlock = 1 << 15;
// Sorting out this many candidates on one thread is cheaper than another pass over all losses.
constexpr Index kFewCandidates = 1 << 12;

Key key_of(double loss) { return std::bit_cast<Key>(loss) & ~(Key{1} << kKeyBits); }

int digit_width(Prefix prefix) { return std::min(kDigitBits, kKeyBits - prefix.length); }

bool starts_with(Key key, Prefix prefix) {
  return (key ^ prefix.bits) >> (kKeyBits - prefix.length) == 0;
}

int threads_to_scan(std::span<const double> losses) { return threads_for(4.0 * losses.size()); }

std::vector<Key> keys_starting_with(std::span<const double> losses, Prefix prefix) {
  return parallel_sum(
      std::ssize(losses), kBlock, threads_to_scan(losses),
      [&](Range range, int) {
        std::vector<Key> keys;
        for (Index i = range.begin; i < range.end; ++i) {
          if (const Key key = key_of(losses[i]); starts_with(key, prefix)) keys.push_back(key);
        }
        return keys;
      },
      [](auto& left, auto& right) { left.insert(left.end(), right.begin(), right.end()); });
}

// All keys below `key` are selected, and the first `ties` of the `equal` ones that match it.
struct Cut {
  Key key;
  Index ties;
  Index equal;
};

Cut find_cut(std::span<const double> losses, Index count) {
  Prefix prefix;
  Index candidates = std::ssize(losses);
  while (candidates > kFewCandidates) {
    if (prefix.length == kKeyBits) return {prefix.bits, count, candidates};
    const std::vector<Index> counts = count_digits(losses, prefix);
    Key digit = 0;
    while (digit + 1 < counts.size() && count > counts[digit]) count -= counts[digit++];
    candidates = counts[digit];
    prefix.length += digit_width(prefix);
    prefix.bits |= digit << (kKeyBits - prefix.length);
  }
  std::vector<Key> keys = keys_starting_with(losses, prefix);
  std::ranges::nth_element(keys, keys.begin() + (count - 1));
  const Key cut = keys[count - 1];
  const Index below = std::ranges::count_if(keys, [&](Key key) { return key < cut; });
  return {cut, count - below, std::ranges::count(keys, cut)};
}

// The index just past the last tie that is selected.
Index end_of_ties(std::span<const double> losses, Cut cut) {
  const Index size = std::ssize(losses);
  if (cut.ties == cut.equal) return size;
  std::vector<Index> ties_in_block(ceil_div(size, kBlock));
  parallel_blocks(size, kBlock, threads_to_scan(losses), [&](Range range, int) {
    ties_in_block[range.begin / kBlock] = std::ranges::count(
        losses.subspan(range.begin, range.size()), cut.key, [](double x) { return key_of(x); });
  });
  Index block = 0;
  while (cut.ties > ties_in_block[block]) cut.ties -= ties_in_block[block++];
  Index end = block * kBlock;
  while (cut.ties > 0) cut.ties -= key_of(losses[end++]) == cut.key;
  return end;
}

}  // namespace

std::vector<Index> count_digits(std::span<const double> losses, Prefix prefix) {
  const int width = digit_width(prefix);
  const int shift = kKeyBits - prefix.length - width;
  const Key last_digit = (Key{1} << width) - 1;
  return parallel_sum(
      std::ssize(losses), kBlock, threads_to_scan(losses),
      [=](Range range, int) {
        std::vector<Index> counts(last_digit + 1);
        for (Index i = range.begin; i < range.end; ++i) {
          const Key key = key_of(losses[i]);
          counts[key >> shift & last_digit] += starts_with(key, prefix);
        }
        return counts;
      },
      [](auto& left, auto& right) {
        std::ranges::transform(left, right, left.begin(), std::plus{});
      });
}

double select_smallest(std::span<const double> losses, Index count, std::span<bool> selected) {
  if (count == 0) {
    std::ranges::fill(selected, false);
    return 0;
  }
  const Cut cut = find_cut(losses, count);
  const Index ties_end = end_of_ties(losses, cut);
  return parallel_sum(
      std::ssize(losses), kBlock, threads_to_scan(losses),
      [=](Range range, int) {
        double sum = 0;
        for (Index i = range.begin; i < range.end; ++i) {
          const Key key = key_of(losses[i]);
          const bool is_selected = key < cut.key + (i < ties_end);
          selected[i] = is_selected;
          // A branch here would be mispredicted for every fourth row.
          sum += std::bit_cast<double>(key & -Key{is_selected});
        }
        return sum;
      },
      [](double& left, double right) { left += right; });
}

}  // namespace fastml::trim
