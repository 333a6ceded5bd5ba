// Brute force on sparse rows, through an inverted index.
//
// With |x| the sum of a row's p-th powers, |q - x| = |q| + |x| + a sum over the columns that both
// rows use, and the cosine needs only such a sum too. The index yields it for all rows at once. It
// suffers cancellation, so it only screens, with a margin; a merge of the two rows decides.
#include <bit>

#include "base/parallel.hpp"
#include "neighbors/search.hpp"
#include "pairwise/inverted_rows.hpp"
#include "pairwise/kernel_matrix.hpp"

namespace fastml::neighbors {
namespace {

using Kind = Metric::Kind;
using Row = SparseRow<double>;

constexpr Index kQueryBlock = 8;
// The sums of so many rows stay in the first-level cache.
constexpr Index kRowsPerIndex = 4096;
constexpr double kUnderflow = 0x1p-900;

double kept_if(Index condition, double value) {
  return std::bit_cast<double>(std::bit_cast<Index>(value) & -condition);
}

double merged_distance(const Metric& metric, Row a, Row b) {
  return metric.distance([&](const auto& visit) {
    Index i = 0, j = 0;
    while (i < a.size && j < b.size) {
      // Which row comes next is unpredictable, so this must not branch.
      const Index in_a = a.columns[i] <= b.columns[j], in_b = b.columns[j] <= a.columns[i];
      visit(kept_if(in_a, a.values[i]), kept_if(in_b, b.values[j]));
      i += in_a;
      j += in_b;
    }
    for (; i < a.size; ++i) visit(a.values[i], 0);
    for (; j < b.size; ++j) visit(0, b.values[j]);
  });
}

class InvertedSearch final : public Search<SparseRows> {
 public:
  InvertedSearch(SparseRows rows, Metric metric)
      : rows_(rows),
        metric_(metric),
        norms_(rows.rows),
        indexes_(ceil_div(rows.rows, kRowsPerIndex)) {
    parallel_blocks(rows.rows, kRowsPerIndex, threads_for(20.0 * rows.stored()),
                    [&](Range block, int) {
                      indexes_[block.begin / kRowsPerIndex] = {rows, pairwise::consecutive(block)};
                      for (Index i = block.begin; i < block.end; ++i) norms_[i] = norm(rows.row(i));
                    });
    for (Index i = 0; i < rows.rows; ++i) longest_row_ = std::max(longest_row_, rows.row(i).size);
  }

  Index run(const SparseRows& queries, Results& results) const override {
    const int threads = threads_for(4.0 * queries.rows * rows_.rows);
    PerWorker<Buffer<double>> shared(threads, rows_.rows);
    PerWorker<Index> checked(threads, 0);
    parallel_blocks(queries.rows, kQueryBlock, threads, [&](Range block, int worker) {
      for (Index query = block.begin; query < block.end; ++query) {
        check_cancelled();
        checked[worker] += run_query(queries.row(query), query, shared[worker].data(), results);
      }
    });
    for (int worker = 1; worker < threads; ++worker) checked[0] += checked[worker];
    return checked[0];
  }

 private:
  // The sum of powers; the inverse length for the cosine; the largest entry for Chebyshev's metric.
  // NaN, for a row that cannot be screened, passes every screen.
  double norm(Row row) const {
    double sum = 0, largest = 0;
    for (Index at = 0; at < row.size; ++at) {
      sum += metric_.power(row.values[at]);
      largest = std::max(largest, std::abs(row.values[at]));
    }
    if (metric_.kind() == Kind::chebyshev || largest == 0) return largest;
    if (!(sum > kUnderflow && sum < 1 / kUnderflow)) return std::nan("");
    return metric_.kind() == Kind::cosine ? 1 / std::sqrt(sum) : sum;
  }

  // shared[i] = the sum of term(a, b) over the columns that the query has in common with row i.
  template <class Term>
  void sum_shared(Row query, double* shared, const Term& term) const {
    for (const pairwise::InvertedRows& index : indexes_) {
      index.sums(query, shared, term);
      shared += kRowsPerIndex;
    }
  }

  // The `count` rows of least bound, ascending by index; none if that is all rows.
  template <class Bound>
  std::vector<Index> least_bounds(Index count, const Bound& bound) const {
    if (count >= rows_.rows) return {};
    std::vector<std::pair<double, Index>> heap(count, {kInfinity, kNoRow});
    for (Index i = 0; i < rows_.rows; ++i) {
      if (!(bound(i) < heap[0].first)) continue;
      std::ranges::pop_heap(heap);
      heap.back() = {bound(i), i};
      std::ranges::push_heap(heap);
    }
    std::vector<Index> rows;
    for (const auto& [_, row] : heap) {
      if (row != kNoRow) rows.push_back(row);
    }
    std::ranges::sort(rows);
    return rows;
  }

  // Offers each row unless bound(row) > limit_for(radius), and counts the distances.
  template <class Bound, class Limit, class Distance>
  Index scan(Index index, Results& results, const Bound& bound, const Limit& limit_for,
             const Distance& distance_to) const {
    Index checked = 0;
    double radius = results.open(index), limit = limit_for(radius);
    const auto check = [&](Index i) {
      if (bound(i) > limit) return;
      const double distance = distance_to(i);
      ++checked;
      if (distance > radius) return;
      radius = results.offer(index, i, distance);
      limit = limit_for(radius);
    };
    // The most promising rows go first, so that few others need a merge.
    const std::vector<Index> first = least_bounds(results.most_tied(), bound);
    std::ranges::for_each(first, check);
    Index i = 0;
    for (const Index done : first) {
      for (; i < done; ++i) check(i);
      ++i;
    }
    for (; i < rows_.rows; ++i) check(i);
    results.close(index);
    return checked;
  }

  Index run_query(Row query, Index index, double* shared, Results& results) const {
    const double p = metric_.p(), own = norm(query);
    const double error = (query.size + longest_row_ + 8.0) * (1 + p) * 0x1p-49;
    const double* norms = norms_.data();
    const auto merged = [&](Index i) { return merged_distance(metric_, query, rows_.row(i)); };
    const auto with_margin = [&](double radius) { return radius * (1 + error) + error; };
    if (metric_.kind() == Kind::chebyshev) {
      const auto norm_difference = [&](Index i) { return std::abs(own - norms[i]); };
      return scan(index, results, norm_difference, [](double radius) { return radius; }, merged);
    }
    if (metric_.kind() == Kind::cosine) {
      sum_shared(query, shared, [](double a, double b) { return a * b; });
      const auto cosine = [&](Index i) { return 1 - shared[i] * own * norms[i]; };
      // Most rows share no column, and tie at 1. A merge would add the same products in the same
      // order, so it is spared unless a norm is out of range.
      return scan(index, results, cosine, with_margin,
                  [&](Index i) { return shared[i] == 0 && cosine(i) == 1 ? 1 : merged(i); });
    }
    if (p == 2) {
      sum_shared(query, shared, [](double a, double b) { return -2 * a * b; });
    } else if (p == 1) {
      sum_shared(query, shared,
                 [](double a, double b) { return std::abs(a - b) - std::abs(a) - std::abs(b); });
    } else {
      // If a power overflows, the row is beyond any finite limit anyway.
      sum_shared(query, shared, [&](double a, double b) {
        return metric_.power(a - b) - metric_.power(a) - metric_.power(b);
      });
    }
    const bool squared = metric_.kind() == Kind::sqeuclidean;
    return scan(
        index, results, [&](Index i) { return (own + norms[i]) * (1 - error) + shared[i]; },
        [&](double radius) {
          return (squared ? radius : metric_.power(radius)) * (1 + error) + kUnderflow;
        },
        merged);
  }

  SparseRows rows_;
  Metric metric_;
  Buffer<double> norms_;
  Index longest_row_ = 0;
  std::vector<pairwise::InvertedRows> indexes_;
};

}  // namespace

SparseSearch sparse_search(SparseRows rows, Metric metric) {
  return std::make_unique<InvertedSearch>(rows, metric);
}

}  // namespace fastml::neighbors
