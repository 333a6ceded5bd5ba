// The part of ColumnSearch that draws thresholds at random, as extra trees do.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tree/split/column_search.hpp"

namespace fastml::tree {
namespace {

constexpr Key kLastKey = UINT64_MAX;
// Up to this many rows, reading all their values beats searching their codes for the threshold.
constexpr Index kMaxRowsByValue = 64;

struct Cutoff {
  enum Kind { drawn, constant, has_missing } kind;
  double threshold = 0;
};

double point_between(double low, double high, double share) {
  const double point = low * (1 - share) + high * share;
  return low <= point && point < high ? point : low;
}

// An excerpt's node may have up to kMaxRowsByValue rows.
Cutoff cut_values(const NodeView& node, const Column& column, double share, std::uint64_t* is_left,
                  double* values) {
  const Index count = std::ssize(node.rows);
  std::span<const Row> rows = node.rows;
  Row origins[kMaxRowsByValue];
  if (node.sample->origins) {
    for (Index i = 0; i < count; ++i) origins[i] = node.sample->origin(rows[i]);
    rows = {origins, rows.size()};
  }
  node.sample->coded->read(column, rows, values);
  double low = kInfinity, high = -kInfinity;
  bool has_missing = false;
  for (Index i = 0; i < count; ++i) {
    low = std::min(low, values[i]);
    high = std::max(high, values[i]);
    has_missing |= std::isnan(values[i]);
  }
  if (has_missing) return {Cutoff::has_missing};
  if (low == high) return {Cutoff::constant};
  const double threshold = point_between(low, high, share);
  for (Index i = 0; i < count; ++i) is_left[i] = values[i] <= threshold;
  return {Cutoff::drawn, threshold};
}

Cutoff cut_codes(const NodeView& node, const Column& column, double share, std::uint64_t* is_left,
                 Code* codes) {
  const Index count = std::ssize(node.rows);
  const CodeRange range = gather_codes(column, node.rows, node.sample->reads_records(count), codes);
  if (range.low == range.high) return {Cutoff::constant};
  if (range.high == column.missing) return {Cutoff::has_missing};

  Code last_left = range.low;
  double threshold = 0;
  if (const double* values = column.values) {
    threshold = point_between(values[range.low], values[range.high], share);
    last_left = std::upper_bound(values + range.low, values + range.high, threshold) - values - 1;
  } else {
    const auto value_at = [&](const Code* at) {
      return node.sample->value(node.rows[at - codes], column);
    };
    threshold = point_between(value_at(std::find(codes, codes + count, range.low)),
                              value_at(std::find(codes, codes + count, range.high)), share);
    // Each look-up settles all codes on one side of it, so few are needed.
    Code first_right = range.high;
    for (const Code* at = codes; at < codes + count; ++at) {
      if (*at - last_left - 1 < first_right - last_left - 1) {
        (value_at(at) <= threshold ? last_left : first_right) = *at;
      }
    }
  }
  for (Index i = 0; i < count; ++i) is_left[i] = codes[i] <= last_left;
  return {Cutoff::drawn, threshold};
}

Code last_code_left(std::span<const Code> codes, const std::uint64_t* is_left) {
  Code last = 0;
  for (const Code code : codes) last = std::max(last, code & -static_cast<Code>(*is_left++ & 1));
  return last;
}

}  // namespace

// Tries one threshold, uniform between the node's extremes, and returns it; nothing if the column
// is constant. Missing values go to a random side.
std::optional<double> ColumnSearch::search_at_random(const NodeView& node, const Column& column,
                                                     RandomStream random, Contest& contest) {
  const double share = random.uniform();
  const Index count = std::ssize(node.rows);
  if (column.storage != Storage::sparse) {
    spare_keys_.ensure(count + kPadding);
    codes_.ensure(count + kPadding);
    // The lowest bit is set for each row that goes left.
    std::uint64_t* is_left = spare_keys_.data();
    std::fill_n(is_left + count, kPadding / 2, 0);
    const bool by_value = count <= kMaxRowsByValue || column.storage == Storage::uncoded;
    const Cutoff cutoff = by_value ? cut_values(node, column, share, is_left, ranker_.room(count))
                                   : cut_codes(node, column, share, is_left, codes_.data());
    if (cutoff.kind == Cutoff::constant) return {};
    if (cutoff.kind == Cutoff::drawn) {
      // Each row costs a sum for each output, so with several the sweep takes the smaller side.
      const bool take_right = node.sample->targets.outputs > 1 &&
                              2 * std::reduce(is_left, is_left + count) > static_cast<Key>(count);
      // Bit 1 is then set for each row that goes right.
      for (Index i = 0; take_right && i < count; ++i) is_left[i] = 2 - is_left[i];
      node.criterion->sweep_flag(is_left, take_right, {.reversed_from = take_right}, contest,
                                 scratch_);
      if (contest.found) {
        const Code* codes = by_value ? gather(node, column).first : codes_.data();
        contest.best.code = last_code_left({codes, node.rows.size()}, is_left);
      }
      return cutoff.threshold;
    }
  }

  // keys_ lists all rows but the zeros of a sparse column.
  Index listed = count;
  if (column.storage == Storage::sparse) {
    listed = collect_stored(node, column);
    if (listed == 0) return {};
    // One side of any cut has stored rows alone, so no threshold can win.
    if (listed < contest.min_rows) return 0;
  } else {
    const Code* codes = gather(node, column).first;
    keys_.ensure(count + 1);
    for (Index i = 0; i < count; ++i) keys_[i] = make_key(codes[i], i);
  }
  Key* keys = keys_.data();
  const bool has_zeros = listed < count;
  if (has_zeros) keys[listed] = make_key(column.common, count);
  const std::span<const Key> all(keys, listed + has_zeros);
  const auto value = [&](Key key) {
    return position_of(key) == count ? 0 : node.sample->value(node.rows[position_of(key)], column);
  };

  const Key first_missing = make_key(column.missing, 0);
  Key lowest = kLastKey, highest = 0, last = 0;
  for (const Key key : all) {
    lowest = std::min(lowest, key);
    highest = std::max(highest, key & -Key{key < first_missing});
    last = std::max(last, key);
  }
  if (code_of(lowest) == code_of(last)) return {};
  const double low = value(lowest), high = value(highest);
  const double threshold = point_between(low, high, share);
  const bool missing_left = low < high && last >= first_missing && random.bits() & 1;

  // Each look-up settles all codes on one side of it, so few are needed.
  Code last_left = code_of(lowest), first_right = code_of(highest);
  for (const Key key : all) {
    if (low < high && code_of(key) - last_left - 1 < first_right - last_left - 1) {
      (value(key) <= threshold ? last_left : first_right) = code_of(key);
    }
  }

  // The sweep takes the side without the zeros, as if it had one code.
  const bool take_right = has_zeros && column.common <= last_left;
  Index taken = 0;
  for (Index i = 0; i < listed; ++i) {
    const Key key = keys[i];
    keys[taken] = make_key(0, position_of(key));
    taken += ((code_of(key) <= last_left) | (missing_left & (key >= first_missing))) != take_right;
  }
  keys[taken] = kLastKey;
  const std::span<const Key> side(keys, taken);
  node.criterion->sweep_rows(side.first(taken - 1), side.last(1), {.reversed_from = take_right},
                             contest, scratch_);
  contest.best.code = last_left;
  contest.best.missing_left = missing_left;
  return low < high ? threshold : kInfinity;
}

}  // namespace fastml::tree
