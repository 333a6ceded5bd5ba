// Brute force on the pairwise engine: float tiles rule rows out, and exact distances decide.
//
// For Euclidean sketches a tile holds -q.x, and adding |x|^2 / 2 gives (|q - x|^2 - |q|^2) / 2.
// Its rounding error is at most g (|q| |x| + |x|^2 / 2), with g the error of a float sum, and
// |x| <= |q| + reach for any row that matters.
#include "neighbors/projection.hpp"
#include "neighbors/search.hpp"
#include "pairwise/scan.hpp"

namespace fastml::neighbors {
namespace {

using pairwise::Fold;

static_assert(pairwise::kReferenceBlock % simd::kSelectStep == 0);

// Candidates that may wait for one query; it bounds the memory of a thread.
constexpr std::size_t kMostWaiting = 4096;
// New candidates that are worth another attempt to shrink the radius.
constexpr std::size_t kFewestNew = 32;

struct Candidate {
  float bound;
  Index row;
};

struct Query {
  Index index;
  const double* values;
  double sketch_norm;
  // The norm of what is scanned: the sketch, or its projection.
  double scanned_norm;
  double radius;
  float limit;
  std::vector<Candidate> waiting;
  std::size_t next_review;
};

// A block of queries, or of rows, as the scan sees it.
struct Sketches {
  Buffer<float> whole;
  Buffer<float> projected;
};

struct Workspace {
  Sketches sketches;
  Buffer<double> values;
  std::vector<Query> queries;
};

class ScreenedSearch final : public Search<DenseRows> {
 public:
  ScreenedSearch(DenseRows rows, Metric metric, MatrixView<const float> basis)
      : rows_(rows),
        metric_(metric),
        sketcher_(rows, metric),
        fold_(sketcher_.fold() == Fold::squared_distance ? Fold::dot : sketcher_.fold()),
        projection_(fold_ == Fold::dot ? basis : MatrixView<const float>{}),
        depth_(projection_.size() > 0 ? projection_.size() : rows.cols),
        dot_error_(float_sum_error(depth_)),
        offsets_(round_up(rows.rows, simd::kSelectStep), 0.0f) {
    packed_.resize(rows.rows, depth_);
    const int threads = threads_for(1.0 * rows.rows * rows.cols * (1 + projection_.size()));
    PerWorker<Sketches> scratch(threads);
    parallel_blocks(rows.rows, simd::kPanelMultiple, threads, [&](Range block, int worker) {
      const MatrixView<float> scanned = sketch(rows, block, scratch[worker]);
      packed_.fill(block, [&](Index i, Index k) { return scanned(i - block.begin, k); });
      for (Index i = 0; fold_ == Fold::dot && i < block.size(); ++i) {
        offsets_[block.begin + i] = static_cast<float>(squared_norm(scanned.row(i)) / 2);
      }
    });
  }

  Index run(const DenseRows& queries, Results& results) const override {
    const int threads = threads_for(0.1 * queries.rows * rows_.rows * (depth_ + 8));
    const Index block =
        std::clamp<Index>(ceil_div(queries.rows, threads), 1, pairwise::kQueryBlock);
    PerWorker<Workspace> workspaces(threads);
    parallel_blocks(queries.rows, block, threads, [&](Range range, int worker) {
      run_block(queries, range, results, workspaces[worker]);
    });
    return queries.rows * rows_.rows;
  }

 private:
  double squared_norm(const float* scanned) const {
    return simd::routines<simd::RowMathTable, float>().dot(scanned, scanned, depth_);
  }

  MatrixView<float> sketch(const DenseRows& rows, Range block, Sketches& out) const {
    out.whole.ensure(block.size() * rows.cols);
    const MatrixView<float> whole{out.whole.data(), block.size(), rows.cols};
    for (Index i = 0; i < block.size(); ++i) sketcher_.sketch(rows, block.begin + i, whole.row(i));
    if (projection_.size() == 0) return whole;
    out.projected.ensure(block.size() * depth_);
    const MatrixView<float> projected{out.projected.data(), block.size(), depth_};
    projection_.apply(whole, projected);
    return projected;
  }

  void set_radius(Query& query, double radius) const {
    query.radius = radius;
    double reach = sketcher_.reach(radius, query.sketch_norm);
    if (fold_ != Fold::dot) {
      query.limit = sketcher_.fold_limit(reach);
      return;
    }
    if (projection_.size() > 0) reach = projection_.reach(reach, query.sketch_norm);
    const double norm = query.scanned_norm, longest = norm + reach;
    query.limit =
        float_above((reach * reach - norm * norm) / 2 + 1.5 * dot_error_ * longest * longest);
  }

  void check(Query& query, Index row, Results& results) const {
    const double distance = metric_.distance(query.values, rows_, row);
    if (distance > query.radius) return;
    const double radius = results.offer(query.index, row, distance);
    if (radius < query.radius) set_radius(query, radius);
  }

  // Checks the `count` most promising candidates, and drops those that the new radius rules out.
  void review(Query& query, std::size_t count, Results& results) const {
    auto& waiting = query.waiting;
    const auto promising = waiting.end() - std::min(count, waiting.size());
    const auto worse = [](const Candidate& a, const Candidate& b) { return a.bound > b.bound; };
    std::nth_element(waiting.begin(), promising, waiting.end(), worse);
    std::sort(promising, waiting.end(), worse);
    for (auto at = waiting.end(); at != promising && at[-1].bound <= query.limit; --at) {
      check(query, at[-1].row, results);
    }
    waiting.erase(promising, waiting.end());
    std::erase_if(waiting, [&](const Candidate& left) { return left.bound > query.limit; });
    query.next_review = std::min(kMostWaiting, 2 * waiting.size() + kFewestNew);
  }

  // A projected bound is loose, and most rows that pass it early would fail it later. So they
  // wait, and only the best are checked, to shrink the radius.
  void defer(Query& query, Candidate candidate, Results& results) const {
    query.waiting.push_back(candidate);
    if (query.waiting.size() < query.next_review) return;
    const std::size_t few = std::min<Index>(results.most_tied(), kMostWaiting);
    review(query, query.waiting.size() >= kMostWaiting ? kMostWaiting / 2 : few, results);
  }

  void consume(const pairwise::Tile<float>& tile, Workspace& work, Results& results) const {
    const float* offsets = &offsets_[tile.references.begin];
    std::int32_t selected[pairwise::kReferenceBlock];
    for (Index i = 0; i < tile.values.rows; ++i) {
      Query& query = work.queries[i];
      const float* values = tile.values.row(i);
      const Index count =
          metric_.routines().select(values, offsets, tile.values.cols, query.limit, selected);
      for (const Index j : std::span(selected, count)) {
        const Candidate candidate{values[j] + offsets[j], tile.references.begin + j};
        if (candidate.bound > query.limit) continue;
        if (projection_.size() > 0) {
          defer(query, candidate, results);
        } else {
          check(query, candidate.row, results);
        }
      }
    }
  }

  void run_block(const DenseRows& queries, Range block, Results& results, Workspace& work) const {
    const MatrixView<float> scanned = sketch(queries, block, work.sketches);
    work.values.ensure(block.size() * rows_.cols);
    work.queries.resize(block.size());
    for (Index i = 0; i < block.size(); ++i) {
      Query& query = work.queries[i];
      query.index = block.begin + i;
      query.values = &work.values[i * rows_.cols];
      queries.copy_row(query.index, &work.values[i * rows_.cols]);
      query.sketch_norm = sketcher_.norm(&work.sketches.whole[i * rows_.cols]);
      query.scanned_norm = std::sqrt(squared_norm(scanned.row(i)));
      query.next_review = kFewestNew;
      set_radius(query, results.open(query.index));
      for (Index k = 0; fold_ == Fold::dot && k < depth_; ++k) scanned(i, k) = -scanned(i, k);
    }
    pairwise::scan<float>(fold_, scanned, packed_, 1, [&](const pairwise::Tile<float>& tile, int) {
      consume(tile, work, results);
    });
    for (Query& query : work.queries) {
      check_cancelled();
      review(query, query.waiting.size(), results);
      results.close(query.index);
    }
  }

  DenseRows rows_;
  Metric metric_;
  Sketcher sketcher_;
  Fold fold_;
  Projection projection_;
  Index depth_;
  double dot_error_;
  Buffer<float> offsets_;
  pairwise::PackedRows<float> packed_;
};

}  // namespace

DenseSearch screened_search(DenseRows rows, Metric metric, MatrixView<const float> basis) {
  return std::make_unique<ScreenedSearch>(rows, metric, basis);
}

}  // namespace fastml::neighbors
