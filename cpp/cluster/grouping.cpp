// Halves the points again and again by 2-means, with the cut held to a whole number of groups.
#include "cluster/grouping.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "base/parallel.hpp"
#include "simd/row_math.hpp"

namespace fastml::cluster {
namespace {

// The cut hardly changes after this many rounds.
constexpr int kRounds = 3;

// Moves `cut` members that lie close together to the front.
void bisect(MatrixView<const double> points, std::span<std::int32_t> members, Index cut) {
  const auto& math = simd::routines<simd::RowMathTable, double>();
  const Index size = std::ssize(members), d = points.cols;
  const auto farthest_from = [&](const double* point) {
    std::pair<double, std::int32_t> farthest{-1, members[0]};
    for (const std::int32_t member : members) {
      farthest = std::max(farthest, {math.squared_distance(point, points.row(member), d), member});
    }
    return points.row(farthest.second);
  };
  const double* one_end = farthest_from(points.row(members[0]));
  const double* other_end = farthest_from(one_end);
  std::vector<double> direction(other_end, other_end + d);
  math.add_scaled(direction.data(), -1, one_end, d);

  std::vector<std::pair<double, std::int32_t>> along(size);
  for (int round = 0; round < kRounds; ++round) {
    for (Index i = 0; i < size; ++i) {
      const double position = math.dot(direction.data(), points.row(members[i]), d);
      along[i] = {position == position ? position : 0, members[i]};
    }
    std::nth_element(along.begin(), along.begin() + cut, along.end());
    std::ranges::fill(direction, 0);
    for (Index i = 0; i < size; ++i) {
      members[i] = along[i].second;
      const double share = i < cut ? -1.0 / cut : 1.0 / (size - cut);
      math.add_scaled(direction.data(), share, points.row(members[i]), d);
    }
  }
}

}  // namespace

std::vector<std::int32_t> order_in_groups(MatrixView<const double> points, Index group_size) {
  std::vector<std::int32_t> order(points.rows);
  std::iota(order.begin(), order.end(), 0);
  const auto cut_of = [&](Range part) {
    return ceil_div(part.size(), group_size) / 2 * group_size;
  };
  std::vector<Range> level;
  if (points.rows > group_size) level.push_back({0, points.rows});
  while (!level.empty()) {
    const int threads = threads_for(2.0 * points.rows * points.cols);
    parallel_for(std::ssize(level), threads, [&](Index i, int) {
      bisect(points, std::span(order).subspan(level[i].begin, level[i].size()), cut_of(level[i]));
    });
    std::vector<Range> next;
    for (const Range part : level) {
      const Index middle = part.begin + cut_of(part);
      for (const Range half : {Range{part.begin, middle}, Range{middle, part.end}}) {
        if (half.size() > group_size) next.push_back(half);
      }
    }
    level = std::move(next);
  }
  return order;
}

}  // namespace fastml::cluster
