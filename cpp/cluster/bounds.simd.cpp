#include "cluster/bounds.hpp"

#include "simd/vector.hpp"

namespace fastml::cluster {
namespace {

using namespace simd;

template <class T>
constexpr T kEpsilon = sizeof(T) == 4 ? 0x1p-23 : 0x1p-52;
template <class T>
constexpr T kLargest = sizeof(T) == 4 ? __FLT_MAX__ : __DBL_MAX__;

FASTML_INLINE float root(float value) { return __builtin_sqrtf(value); }
FASTML_INLINE double root(double value) { return __builtin_sqrt(value); }

// From a computed squared distance to bounds on the true distance. One that overflowed is only
// known to be large.
template <class T>
FASTML_INLINE T at_least(T squared, Rounding<T> error) {
  return root(max(min(squared, kLargest<T>) * (1 - error.relative) - error.absolute, T{0}));
}

template <class T>
FASTML_INLINE Vec<T> each_at_least(Vec<T> squared, Rounding<T> error) {
  const Vec<T> finite = min(squared, broadcast(kLargest<T>));
  return simd::sqrt(max(finite * (1 - error.relative) - error.absolute, Vec<T>{}));
}

template <class T>
FASTML_INLINE T at_most(T squared, Rounding<T> error) {
  return root(squared * (1 + error.relative) + error.absolute);
}

// A computed squared distance above this is truly larger than `best`.
template <class T>
FASTML_INLINE T close_call_limit(T best, Rounding<T> error) {
  return best * (1 + 4 * error.relative) + 4 * error.absolute;
}

template <class T>
FASTML_INLINE T smallest(const T* values, Index count) {
  Vec<T> least = load(values);
  for (Index i = kLanes<T>; i < count; i += kLanes<T>) least = min(least, load(values + i));
  return reduce_min(least);
}

// The position of a value that is at most `limit`, and the smallest of those above it.
template <class T>
struct Winner {
  Index position = 0;
  int contenders = 0;
  T runner_up = kInfinity<T>;
};

template <class T>
FASTML_INLINE Winner<T> find_winner(const T* values, Index count, T limit) {
  Winner<T> winner;
  Vec<T> others = broadcast(kInfinity<T>);
  for (Index i = 0; i < count; i += kLanes<T>) {
    const Vec<T> vector = load(values + i);
    const unsigned bits = less_equal_bits(vector, broadcast(limit));
    winner.position += bits ? i + __builtin_ctz(bits) : 0;
    winner.contenders += (bits != 0) + ((bits & (bits - 1)) != 0);
    others = min(others, vector <= limit ? others : vector);
  }
  winner.runner_up = reduce_min(others);
  return winner;
}

template <class T>
Index loosen(const Bounds<T>& shared, const T* slot_drift, const T* group_drift, Index begin,
             Index end, Index* doubtful) {
  // These factors outweigh the rounding of the sum before them.
  constexpr T kUp = 1 + 2 * kEpsilon<T>, kDown = 1 - 2 * kEpsilon<T>;
  const Bounds<T> bounds = shared;
  Index count = 0;
  for (Index row = begin; row < end; ++row) {
    const T upper = (bounds.upper[row] + slot_drift[bounds.slot[row]]) * kUp;
    bounds.upper[row] = upper;
    T* lower = bounds.lower + row * bounds.stride;
    bool open;
    if (bounds.stride == 1) {
      *lower = (*lower - *group_drift) * kDown;
      open = *lower <= upper;
    } else {
      Vec<T> least = broadcast(kInfinity<T>);
      for (Index g = 0; g < bounds.stride; g += kLanes<T>) {
        const Vec<T> loosened = (load(lower + g) - load(group_drift + g)) * kDown;
        store(lower + g, loosened);
        least = min(least, loosened);
      }
      open = less_equal_bits(least, broadcast(upper)) != 0;
    }
    doubtful[count] = row;
    count += open;
  }
  return count;
}

// Groups of one: vectors run along the features.
template <class T>
struct GroupsOfOne {
  static constexpr bool kOneCentre = true;
  // A distance on its own costs about this many of a tile's.
  static constexpr Index kCostOverTile = 3;

  template <int count>
  FASTML_INLINE static void measure_some(const CentreLayout<T>& centres, const T* row,
                                         const std::int32_t* slots, T* minima) {
    constexpr int kChains = count > 2 ? 1 : 4 / count;
    const T* centre[count];
    for (int c = 0; c < count; ++c) centre[c] = centres.by_slot + slots[c] * centres.slot_stride;
    Vec<T> sums[count][kChains] = {};
    const auto add = [&](Vec<T> values, Index at, int chain) {
      for (int c = 0; c < count; ++c) {
        const Vec<T> difference = values - load(centre[c] + at);
        sums[c][chain] += difference * difference;
      }
    };
    Index k = 0;
    while (k + kChains * kLanes<T> <= centres.features) {
      for (int chain = 0; chain < kChains; ++chain, k += kLanes<T>) add(load(row + k), k, chain);
    }
    for (; k + kLanes<T> <= centres.features; k += kLanes<T>) add(load(row + k), k, 0);
    if (k < centres.features) add(load_first(row + k, centres.features - k), k, 0);
    for (int c = 0; c < count; ++c) {
      for (int chain = 1; chain < kChains; ++chain) sums[c][0] += sums[c][chain];
      minima[c] = reduce_sum(sums[c][0]);
    }
  }

  FASTML_INLINE static void measure(const CentreLayout<T>& centres, Index, const T* row,
                                    const std::int32_t* slots, Index count, T* minima, T*) {
    Index i = 0;
    for (; i + 4 <= count; i += 4) measure_some<4>(centres, row, slots + i, minima + i);
    if (count & 2) measure_some<2>(centres, row, slots + i, minima + i);
    if (count & 1) measure_some<1>(centres, row, slots + count - 1, minima + count - 1);
  }
};

// Larger groups: vectors run across the centres.
template <class T>
struct VectorsOfCentres {
  static constexpr bool kOneCentre = false;
  static constexpr Index kCostOverTile = 2;

  FASTML_INLINE static Vec<T> measure_vector(const CentreLayout<T>& centres, const T* row,
                                             Index slot) {
    constexpr int kChains = 4;
    const T* column = centres.by_feature + slot;
    Vec<T> sums[kChains] = {};
    const auto add = [&](Index k, int chain) {
      const Vec<T> difference = row[k] - load(column);
      sums[chain] += difference * difference;
      column += centres.feature_stride;
    };
    Index k = 0;
    while (k + kChains <= centres.features) {
      for (int chain = 0; chain < kChains; ++chain) add(k++, chain);
    }
    for (int chain = 0; chain < kChains - 1; ++chain) {
      if (k < centres.features) add(k++, chain);
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  FASTML_INLINE static void measure(const CentreLayout<T>& centres, Index group_size, const T* row,
                                    const std::int32_t* groups, Index count, T* minima,
                                    T* distances) {
    for (Index i = 0; i < count; ++i) {
      Vec<T> least = broadcast(kInfinity<T>);
      const Index first = groups[i] * group_size;
      for (Index slot = first; slot < first + group_size; slot += kLanes<T>) {
        const Vec<T> squared = measure_vector(centres, row, slot);
        store(distances + slot, squared);
        least = min(least, squared);
      }
      minima[i] = reduce_min(least);
    }
  }
};

template <class Groups, class T>
FASTML_INLINE bool refine_row(const Bounds<T>& bounds, const CentreLayout<T>& centres,
                              Rounding<T> rounding, Index row, const T* values,
                              const RowScratch<T>& scratch) {
  T* lower = bounds.lower + row * bounds.stride;
  T* minima = scratch.minima;
  std::int32_t* groups = scratch.groups;
  const Index size = bounds.group_size;

  // The row's own group tightens the upper bound, which often closes all others.
  groups[0] = Groups::kOneCentre ? bounds.slot[row] : bounds.slot[row] / std::int32_t(size);
  Groups::measure(centres, size, values, groups, 1, minima, scratch.distances);
  const T upper = at_most(minima[0], rounding);
  if (!(upper < kInfinity<T>)) return false;
  const auto list_groups_within = [&](T reach) {
    Index count = 1;
    for (Index g = 0; bounds.stride > 1 && g < bounds.stride; g += kLanes<T>) {
      unsigned bits = less_equal_bits(load(lower + g), broadcast(reach));
      if (const std::uint64_t own = groups[0] - g; own < kLanes<T>) bits &= ~(1u << own);
      for (; bits; bits &= bits - 1) groups[count++] = g + __builtin_ctz(bits);
    }
    return count;
  };
  // Fetching a long row costs more than a few distances. So while it is here, bounds that would
  // soon bring it back are renewed too.
  constexpr T kSoon = 1.03;
  constexpr Index kLongRow = 2048 / sizeof(T), kFewDistances = 12;
  const bool renews = Groups::kOneCentre && centres.features >= kLongRow;
  Index count = list_groups_within(renews ? kSoon * upper : upper);
  if (renews && count > min(kFewDistances, 3 + bounds.groups / Groups::kCostOverTile))
    count = list_groups_within(upper);
  if ((count - 3) * Groups::kCostOverTile > bounds.groups) return false;
  Groups::measure(centres, size, values, groups + 1, count - 1, minima + 1, scratch.distances);

  T best = minima[0], second = kInfinity<T>;
  Index group = groups[0];
  for (Index i = 1; i < count; ++i) {
    lower[groups[i]] = at_least(minima[i], rounding);
    second = min(second, max(best, minima[i]));
    group = minima[i] < best ? groups[i] : group;
    best = min(best, minima[i]);
  }
  const T limit = close_call_limit(best, rounding);
  Winner<T> winner{.contenders = 1};
  if (!Groups::kOneCentre) winner = find_winner(scratch.distances + group * size, size, limit);
  if (second <= limit || winner.contenders != 1) return false;
  lower[groups[0]] = at_least(minima[0], rounding);
  lower[group] = at_least(winner.runner_up, rounding);
  bounds.upper[row] = at_most(best, rounding);
  bounds.slot[row] = group * size + winner.position;
  return true;
}

template <class Groups, class T>
Index refine_rows(const Bounds<T> bounds, const CentreLayout<T> centres, Rounding<T> rounding,
                  const T* rows, Index row_stride, Index* doubtful, Index count,
                  const RowScratch<T> scratch) {
  // Doubtful rows are scattered, so the hardware cannot guess them. It does follow a long row.
  constexpr Index kLine = 64 / sizeof(T), kLinesAhead = 64;
  const Index fetched = min(centres.features + kLine - 1, kLinesAhead * kLine);
  const Index ahead = min<Index>(8, kLinesAhead * kLine / fetched);
  Index left = 0;
  for (Index i = 0; i < count; ++i) {
    const T* next = rows + doubtful[min(i + ahead, count - 1)] * row_stride;
    for (Index k = 0; k < fetched; k += kLine) __builtin_prefetch(next + k);
    const Index row = doubtful[i];
    if (!refine_row<Groups>(bounds, centres, rounding, row, rows + row * row_stride, scratch)) {
      doubtful[left++] = row;
    }
  }
  return left;
}

template <class T>
Index refine(const Bounds<T>& bounds, const CentreLayout<T>& centres, Rounding<T> rounding,
             const T* rows, Index row_stride, Index* doubtful, Index count,
             const RowScratch<T>& scratch) {
  const auto run =
      bounds.group_size == 1 ? refine_rows<GroupsOfOne<T>, T> : refine_rows<VectorsOfCentres<T>, T>;
  return run(bounds, centres, rounding, rows, row_stride, doubtful, count, scratch);
}

template <class T>
bool settle(const Bounds<T>& bounds, Index row, const T* distances, Index slots,
            Rounding<T> rounding, T* limit) {
  T* lower = bounds.lower + row * bounds.stride;
  const Index size = bounds.group_size;
  const T best = smallest(distances, slots);
  *limit = close_call_limit(best, rounding);
  const Winner<T> winner = find_winner(distances, slots, *limit);
  const bool clear = winner.contenders == 1 && *limit < kInfinity<T>;
  bounds.upper[row] = clear ? at_most(best, rounding) : kInfinity<T>;

  if (bounds.stride == 1) {
    *lower = at_least(winner.runner_up, rounding);
  } else {
    if (size > 1) {
      for (Index g = 0; g < bounds.groups; ++g) lower[g] = smallest(distances + g * size, size);
    }
    const T* minima = size > 1 ? lower : distances;
    for (Index g = bounds.groups; g < bounds.stride; ++g) lower[g] = 0;
    for (Index g = 0; g < bounds.stride; g += kLanes<T>) {
      store(lower + g, each_at_least<T>(load(minima + g), rounding));
    }
    for (Index g = bounds.groups; g < bounds.stride; ++g) lower[g] = kInfinity<T>;
    if (clear) {
      const Index own = winner.position / size;
      const T rest =
          size > 1 ? find_winner(distances + own * size, size, *limit).runner_up : kInfinity<T>;
      lower[own] = at_least(rest, rounding);
    }
  }
  if (clear) bounds.slot[row] = winner.position;
  return clear;
}

template <int vectors, class T>
FASTML_INLINE void sparse_vectors(const CentreLayout<T>& centres, const T* norms, T offset,
                                  const T* values, const std::int32_t* columns, Index size,
                                  Index slot, T* out) {
  Vec<T> dots[vectors] = {};
  for (Index i = 0; i < size; ++i) {
    const T* column = centres.by_feature + columns[i] * centres.feature_stride + slot;
    for (int v = 0; v < vectors; ++v) dots[v] += values[i] * load(column + v * kLanes<T>);
  }
  for (int v = 0; v < vectors; ++v, slot += kLanes<T>) {
    store(out + slot, max(offset + load(norms + slot) - 2 * dots[v], Vec<T>{}));
  }
}

template <class T>
void sparse_distances(const CentreLayout<T>& centres, const T* norms, T offset, const T* values,
                      const std::int32_t* columns, Index size, T* out) {
  Index slot = 0;
  for (; slot + 4 * kLanes<T> <= centres.slots; slot += 4 * kLanes<T>) {
    sparse_vectors<4>(centres, norms, offset, values, columns, size, slot, out);
  }
  if (slot + 2 * kLanes<T> <= centres.slots) {
    sparse_vectors<2>(centres, norms, offset, values, columns, size, slot, out);
    slot += 2 * kLanes<T>;
  }
  if (slot < centres.slots)
    sparse_vectors<1>(centres, norms, offset, values, columns, size, slot, out);
}

template <class V>
FASTML_INLINE void add_compensated(V& sum, V& error, V term) {
  const V total = sum + term, added = total - sum;
  error += (sum - (total - added)) + (term - added);
  sum = total;
}

// Never fused with a later sum, because callers take the same rounded terms away again.
template <class V>
FASTML_INLINE V rounded_square(V value) {
  V square = value * value;
  asm("" : "+m"(square));
  return square;
}

template <class T>
void compensated_norm(const T* row, Index count, double* sum, double* error) {
  constexpr int kChains = 2;
  Vec<double> sums[kChains] = {}, errors[kChains] = {};
  Index k = 0;
  while (k + kChains * kLanes<double> <= count) {
    for (int chain = 0; chain < kChains; ++chain, k += kLanes<double>) {
      const Vec<double> values = load_as<double>(row + k);
      add_compensated(sums[chain], errors[chain], rounded_square(values));
    }
  }
  *sum = 0;
  *error = reduce_sum(errors[0] + errors[1]);
  for (const Vec<double>& part : sums) {
    for (int lane = 0; lane < kLanes<double>; ++lane) add_compensated(*sum, *error, part[lane]);
  }
  for (; k < count; ++k) add_compensated(*sum, *error, rounded_square<double>(row[k]));
}

template <class T>
double add_row(double* sum, double weight, const T* row, const double* origin, Index count) {
  Vec<double> squares{};
  Index k = 0;
  for (; k + kLanes<double> <= count; k += kLanes<double>) {
    const Vec<double> offset = load_as<double>(row + k) - load(origin + k);
    store(sum + k, load(sum + k) + weight * offset);
    squares += offset * offset;
  }
  double length = reduce_sum(squares);
  for (; k < count; ++k) {
    const double offset = row[k] - origin[k];
    sum[k] += weight * offset;
    length += offset * offset;
  }
  return length;
}

template <class T>
constexpr BoundRoutines<T> kRoutines{loosen<T>,           refine<T>,           settle<T>,
                                     sparse_distances<T>, compensated_norm<T>, add_row<T>};

}  // namespace

constinit const BoundTable BoundTable::FASTML_SIMD_LEVEL{{kRoutines<float>, kRoutines<double>}};

}  // namespace fastml::cluster
