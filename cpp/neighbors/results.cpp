#include "neighbors/results.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.hpp"
#include "neighbors/metric.hpp"

namespace fastml::neighbors {
namespace {

// Up to this k, shifting a sorted list beats a heap.
constexpr Index kLongestSortedList = 32;
constexpr Index kFewestForRadixSort = 48;
constexpr Index kQueriesPerCopy = 16;

bool is_own(Index own_rows, Index query, Index row) {
  return own_rows != kNoOwnRows && row == own_rows + query;
}

// One query's neighbours: ascending if they are few, and otherwise a heap with the worst on top.
struct Shortlist {
  double* distances;
  Index* rows;

  bool after(Index at, double distance, Index row) const {
    return distances[at] > distance || (distances[at] == distance && rows[at] > row);
  }
  void put(Index at, double distance, Index row) const {
    distances[at] = distance;
    rows[at] = row;
  }
  void replace_last(Index size, double distance, Index row) const {
    Index at = size - 1;
    for (; at > 0 && after(at - 1, distance, row); --at) put(at, distances[at - 1], rows[at - 1]);
    put(at, distance, row);
  }
  void replace_top(Index size, double distance, Index row) const {
    Index at = 0;
    for (Index child = 1; child < size; at = child, child = 2 * child + 1) {
      child += child + 1 < size && after(child + 1, distances[child], rows[child]);
      if (!after(child, distance, row)) break;
      put(at, distances[child], rows[child]);
    }
    put(at, distance, row);
  }
};

// A radix sort, since a comparison sort would take longer than the search.
void sort_by_row(std::vector<Neighbor>& found) {
  if (std::ssize(found) < kFewestForRadixSort) {
    std::ranges::sort(found, {}, &Neighbor::row);
    return;
  }
  const Index last_row = std::ranges::max(found, {}, &Neighbor::row).row;
  std::vector<Neighbor> sorted(found.size());
  for (int shift = 0; last_row >> shift > 0; shift += 8) {
    const auto digit = [&](const Neighbor& neighbor) { return (neighbor.row >> shift) & 255; };
    Index starts[257] = {};
    for (const Neighbor& neighbor : found) ++starts[digit(neighbor) + 1];
    std::partial_sum(std::begin(starts), std::end(starts), starts);
    for (const Neighbor& neighbor : found) sorted[starts[digit(neighbor)]++] = neighbor;
    found.swap(sorted);
  }
}

}  // namespace

Index Results::most_tied() const { return kNoRow; }

double Nearest::open(Index query) {
  std::fill_n(distances_.row(query), distances_.cols, kInfinity);
  std::fill_n(indices_.row(query), indices_.cols, kNoRow);
  return kInfinity;
}

double Nearest::offer(Index query, Index row, double distance) {
  const Shortlist list{distances_.row(query), indices_.row(query)};
  const Index k = distances_.cols;
  const bool sorted = k <= kLongestSortedList;
  const Index worst = sorted ? k - 1 : 0;
  if (std::isnan(distance)) distance = kInfinity;
  if (list.after(worst, distance, row) && !is_own(own_rows_, query, row)) {
    sorted ? list.replace_last(k, distance, row) : list.replace_top(k, distance, row);
  }
  return list.distances[worst];
}

void Nearest::close(Index query) {
  if (distances_.cols <= kLongestSortedList) return;
  const Shortlist list{distances_.row(query), indices_.row(query)};
  for (Index last = distances_.cols - 1; last > 0; --last) {
    const double distance = list.distances[last];
    const Index row = list.rows[last];
    list.put(last, list.distances[0], list.rows[0]);
    list.replace_top(last, distance, row);
  }
}

double Within::offer(Index query, Index row, double distance) {
  if (distance <= radii_[query] && !is_own(own_rows_, query, row)) {
    found_[query].push_back({distance, row});
  }
  return radii_[query];
}

void Within::close(Index query) {
  std::vector<Neighbor>& found = found_[query];
  if (by_distance_) {
    std::ranges::sort(found, [](const Neighbor& a, const Neighbor& b) {
      return a.distance != b.distance ? a.distance < b.distance : a.row < b.row;
    });
  } else if (!std::ranges::is_sorted(found, {}, &Neighbor::row)) {
    sort_by_row(found);
  }
}

std::vector<Index> Within::starts() const {
  std::vector<Index> starts{0};
  for (const auto& neighbors : found_) starts.push_back(starts.back() + std::ssize(neighbors));
  return starts;
}

void Within::move_to(std::span<const Index> starts, double* distances, Index* indices) {
  const int threads = threads_for(8.0 * starts.back());
  parallel_blocks(std::ssize(found_), kQueriesPerCopy, threads, [&](Range block, int) {
    for (Index query = block.begin; query < block.end; ++query) {
      Index at = starts[query];
      for (const Neighbor& neighbor : std::exchange(found_[query], {})) {
        distances[at] = neighbor.distance;
        indices[at++] = neighbor.row;
      }
    }
  });
}

}  // namespace fastml::neighbors
