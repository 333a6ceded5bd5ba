#include "neighbors/results.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"
#include "neighbors/metric.hpp"

namespace fastml::neighbors {
namespace {

// Up to this k, shifting a sorted list beats a heap.
constexpr Index kLongestSortedList = 32;
constexpr Index kQueriesPerCopy = 256;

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
  const auto before = [&](const Neighbor& a, const Neighbor& b) {
    return by_distance_ && a.distance != b.distance ? a.distance < b.distance : a.row < b.row;
  };
  if (!std::ranges::is_sorted(found_[query], before)) std::ranges::sort(found_[query], before);
  found_[query].shrink_to_fit();
}

std::vector<Index> Within::starts() const {
  std::vector<Index> starts{0};
  for (const auto& neighbors : found_) starts.push_back(starts.back() + std::ssize(neighbors));
  return starts;
}

void Within::move_to(std::span<const Index> starts, double* distances, Index* indices) {
  const int threads = threads_for(static_cast<double>(starts.back()));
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
