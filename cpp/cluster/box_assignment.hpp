// Finds each row's nearest centre through a k-d tree of the distinct rows; boxes.hpp has the
// method. The answer is that of Assignment.
#pragma once

#include <limits>
#include <vector>

#include "base/parallel.hpp"
#include "cluster/boxes.hpp"
#include "pairwise/equal_rows.hpp"
#include "pairwise/partition.hpp"
#include "simd/row_math.hpp"

namespace fastml::cluster {

template <class T>
class BoxAssignment {
 public:
  explicit BoxAssignment(MatrixView<const T> rows) : rows_(rows) {
    pairwise::EqualRows equal = pairwise::find_equal_rows(rows);
    tree_ = pairwise::partition_rows(rows, std::move(equal.firsts), kLeafRows);
    const Index distinct = tree_.order.size();
    stride_ = distinct + kListPadding;
    columns_.ensure(stride_ * rows.cols);
    for (Index j = 0; j < rows.cols; ++j) {
      std::fill_n(&columns_[j * stride_ + distinct], kListPadding, 0);
    }
    places_.ensure(rows.rows);
    labels_.ensure(distinct);
    boxes_.ensure(std::ssize(tree_.cells) * 2 * rows.cols);
    for (std::vector<Index> open{0}; !open.empty();) {
      const Index at = open.back();
      const pairwise::Cell& cell = tree_.cells[at];
      open.pop_back();
      if (cell.span.size() <= kRowsPerItem) {
        tops_.push_back(at);
      } else {
        open.insert(open.end(), {cell.left + 1, cell.left});
      }
    }
    parallel_for(std::ssize(tops_), threads_for(10.0 * rows.rows * rows.cols),
                 [&](Index item, int) { lay_out(tops_[item], equal.next); });
  }

  // Returns how many times a row or a box was measured against a centre.
  double update(MatrixView<const double> positions) {
    const Index d = rows_.cols;
    count_ = positions.rows;
    const Index stride = round_up(count_, kListPadding);
    centres_.ensure(count_ * d);
    std::vector<double> lines(stride * (d + 1));
    for (Index c = 0; c < count_; ++c) {
      for (Index j = 0; j < d; ++j) lines[j * stride + c] = centres_[c * d + j] = positions(c, j);
      lines[d * stride + c] = c;
    }
    const int threads = threads_for(10.0 * labels_.size() * d);
    PerWorker<std::vector<double>> lists(threads, lines);
    return parallel_sum(
        std::ssize(tops_), 1, threads,
        [&](Range items, int worker) {
          double work = 0;
          for (Index item = items.begin; item < items.end; ++item) {
            work += descend(tops_[item], lists[worker]);
          }
          return work;
        },
        [](double& left, double right) { left += right; });
  }

  Index centre_count() const { return count_; }
  std::int32_t label(Index row) const { return labels_[places_[row]]; }
  double squared_distance(Index row) const { return exact(row, label(row)); }

 private:
  static constexpr Index kLeafRows = 96;
  static constexpr Index kRowsPerItem = 2048;
  // Filtering a candidate costs as much as measuring it against this many rows.
  static constexpr Index kFilterCost = 12;

  double exact(Index row, Index centre) const {
    return math_.squared_distance(rows_.row(row), &centres_[centre * rows_.cols], rows_.cols);
  }

  double* box(Index cell) { return &boxes_[cell * 2 * rows_.cols]; }

  // Copies the rows below a cell in the tree's order, and encloses them in boxes.
  void lay_out(Index top, const Buffer<Index>& next) {
    const Index d = rows_.cols;
    std::vector<Index> below{top};
    for (std::size_t at = 0; at < below.size(); ++at) {
      if (const Index left = tree_.cells[below[at]].left)
        below.insert(below.end(), {left, left + 1});
    }
    for (auto at = below.rbegin(); at != below.rend(); ++at) {
      const auto [span, left] = tree_.cells[*at];
      for (Index place = span.begin; !left && place < span.end; ++place) {
        const Index first = tree_.order[place];
        for (Index j = 0; j < d; ++j) columns_[j * stride_ + place] = rows_(first, j);
        for (Index i = first; i != pairwise::EqualRows::kEnd; i = next[i]) places_[i] = place;
      }
      for (Index j = 0; j < d; ++j) {
        if (left) {
          box(*at)[j] = std::min(box(left)[j], box(left + 1)[j]);
          box(*at)[d + j] = std::max(box(left)[d + j], box(left + 1)[d + j]);
        } else {
          const std::span values(&columns_[j * stride_ + span.begin], span.size());
          box(*at)[j] = std::ranges::min(values);
          box(*at)[d + j] = std::ranges::max(values);
        }
      }
    }
  }

  // `lists` starts with all centres. Each cell on the way down appends its own candidates.
  double descend(Index top, std::vector<double>& lists) {
    struct Visit {
      Index cell, offset, stride, count;
    };
    const Index d = rows_.cols;
    double work = 0;
    std::vector<Visit> open{{top, 0, round_up(count_, kListPadding), count_}};
    while (!open.empty()) {
      const Visit visit = open.back();
      open.pop_back();
      const Index offset = visit.offset + visit.stride * (d + 1);
      const Index stride = round_up(visit.count, kListPadding);
      lists.resize(std::max(std::ssize(lists), offset + stride * (d + 1)));
      Candidates kept{&lists[offset], stride, 0};
      kept.count = routines_.filter({&lists[visit.offset], visit.stride, visit.count},
                                    box(visit.cell), d, kept);
      work += kFilterCost * visit.count;
      const auto [span, left] = tree_.cells[visit.cell];
      if (kept.count == 1) {
        std::fill_n(&labels_[span.begin], span.size(), kept.lines[d * stride]);
      } else if (left) {
        open.push_back({left + 1, offset, stride, kept.count});
        open.push_back({left, offset, stride, kept.count});
      } else {
        label_leaf(span, kept);
        work += span.size() * kept.count;
      }
    }
    return work;
  }

  void label_leaf(Range span, const Candidates& candidates) {
    const Index d = rows_.cols;
    if (routines_.label(candidates, &columns_[span.begin], stride_, d, span.size(),
                        &labels_[span.begin])) {
      return;
    }
    const std::span numbers(candidates.lines + d * candidates.stride, candidates.count);
    for (Index place = span.begin; place < span.end; ++place) {
      if (labels_[place] != kCloseCall) continue;
      labels_[place] = *std::ranges::min_element(
          numbers, {}, [&](Index centre) { return exact(tree_.order[place], centre); });
    }
  }

  const BoxRoutines<T>& routines_ = simd::routines<BoxTable, T>();
  const simd::RowMath<T>& math_ = simd::routines<simd::RowMathTable, T>();
  MatrixView<const T> rows_;
  pairwise::Partition tree_;
  // The cells that are one thread's work.
  std::vector<Index> tops_;
  // A distinct row's place is its position in the tree's order.
  Buffer<Index> places_;
  Index stride_ = 0;
  Buffer<T> columns_;
  Buffer<double> boxes_;
  Buffer<std::int32_t> labels_;
  Index count_ = 0;
  Buffer<T> centres_;
};

}  // namespace fastml::cluster
