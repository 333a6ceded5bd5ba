#include "tree/model/key_walk.hpp"

#include "simd/eight.hpp"

namespace fastml::tree {
namespace {

using namespace simd;

#if defined(__AVX2__)
template <bool has_sets>
void walk_vectors(const KeyWalk job, Walks& walks, std::int32_t* leaves) {
  // What a round reads of each walk's node. The keys are read in a loop of their own, so that the
  // loads of each loop are independent and their cache misses overlap.
  std::uint32_t thresholds[kWalks], cells[kWalks], lefts[kWalks], low_sets[kWalks],
      high_sets[kWalks];
  std::uint32_t ended_keys[kWalks + kWalkPadding], ended_slots[kWalks + kWalkPadding];
  Index count = walks.count, ended = 0;
  store_eight(walks.places + count, Eight{});
  store_eight(walks.row_starts + count, Eight{});

  const auto read_nodes = [&] {
    for (Index i = 0; i < count; i += 8) {
      const auto [threshold, word] = gather_pairs(job.nodes, walks.places + i);
      store_eight(thresholds + i, threshold);
      store_eight(cells + i, load_eight(walks.row_starts + i) + (word & job.key_mask));
      store_eight(lefts + i, load_eight(walks.places + i) + (word >> job.distance_shift));
      if constexpr (has_sets) {
        const auto [low, high] = gather_pairs(job.left_categories, walks.places + i);
        store_eight(low_sets + i, low);
        store_eight(high_sets + i, high);
      }
    }
  };
  const auto next_places = [&](Index i) __attribute__((always_inline)) {
    const Eight key = gather_eight(job.keys, cells + i), threshold = load_eight(thresholds + i);
    Eight next = load_eight(lefts + i) + 1 + (Eight)(key <= threshold);
    if constexpr (has_sets) {
      const Eight set = (key & 32) == 0 ? load_eight(low_sets + i) : load_eight(high_sets + i);
      next -= set >> (key & 31) & 1;
    }
    if (unsigned ties = bits_of(key == threshold)) [[unlikely]] {
      store_eight(lefts + i, next);
      for (; ties != 0; ties &= ties - 1) {
        const Index at = i + __builtin_ctz(ties);
        lefts[at] += job.break_tie(job.context, walks.places[at], walks.row_starts[at]);
      }
      next = load_eight(lefts + i);
    }
    return next;
  };

  while (count > 0) {
    for (int round = 1; round < job.rounds_per_check; ++round) {
      read_nodes();
      for (Index i = 0; i < count; i += 8) store_eight(walks.places + i, next_places(i));
    }
    read_nodes();
    Index kept = 0;
    for (Index i = 0; i < count; i += 8) {
      const Eight next = next_places(i), threshold = load_eight(thresholds + i);
      const Eight slots = load_eight(walks.slots + i);
      const unsigned present = 255 >> max<Index>(i + 8 - count, 0);
      const unsigned at_leaf = bits_of(threshold >= kFirstLeafKey) & present;
      store_eight(ended_keys + ended, compress(threshold, at_leaf));
      store_eight(ended_slots + ended, compress(slots, at_leaf));
      ended += __builtin_popcount(at_leaf);
      const unsigned open = at_leaf ^ present;
      store_eight(walks.row_starts + kept, compress(load_eight(walks.row_starts + i), open));
      store_eight(walks.places + kept, compress(next, open));
      store_eight(walks.slots + kept, compress(slots, open));
      kept += __builtin_popcount(open);
    }
    count = kept;
  }
  for (Index i = 0; i < ended; ++i) leaves[ended_slots[i]] = ended_keys[i] - kFirstLeafKey;
}

void walk(const KeyWalk& job, Walks& walks, std::int32_t* leaves) {
  job.left_categories ? walk_vectors<true>(job, walks, leaves)
                      : walk_vectors<false>(job, walks, leaves);
}
#else
void walk(const KeyWalk& shared, Walks& walks, std::int32_t* leaves) {
  const KeyWalk job = shared;
  for (Index count = walks.count; count > 0;) {
    for (int round = 0; round < job.rounds_per_check; ++round) {
      for (Index i = 0; i < count; ++i) {
        const Index place = walks.places[i], row_start = walks.row_starts[i];
        const std::uint32_t threshold = job.nodes[2 * place], word = job.nodes[2 * place + 1];
        const std::uint32_t key = job.keys[row_start + (word & job.key_mask)];
        Index next = place + (word >> job.distance_shift) + (threshold < key);
        if (job.left_categories) next -= job.left_categories[place] >> key % 64 & 1;
        if (key == threshold) [[unlikely]] {
          next += job.break_tie(job.context, place, row_start);
        }
        walks.places[i] = static_cast<std::uint32_t>(next);
        __builtin_prefetch(job.nodes + 2 * next);
      }
    }
    Index kept = 0;
    for (Index i = 0; i < count; ++i) {
      const std::uint32_t place = walks.places[i], key = job.nodes[2 * Index{place}];
      leaves[walks.slots[kept] = walks.slots[i]] = key - kFirstLeafKey;
      walks.row_starts[kept] = walks.row_starts[i];
      walks.places[kept] = place;
      kept += key < kFirstLeafKey;
    }
    count = kept;
  }
}
#endif

}  // namespace

constinit const KeyWalkRoutines KeyWalkRoutines::FASTML_SIMD_LEVEL{tree::walk};

}  // namespace fastml::tree
