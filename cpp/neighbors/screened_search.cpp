// Brute force in four steps: sketch the rows, perhaps project them, screen all pairs in low
// precision, and compute the exact distances of those that pass. Each of the first three widens the
// query's reach by its own error, so no neighbour is lost.
#include "neighbors/projection.hpp"
#include "neighbors/screen.hpp"
#include "neighbors/search.hpp"

namespace fastml::neighbors {
namespace {

static_assert(pairwise::kReferenceBlock % simd::kSelectStep == 0);

// Candidates that may wait for one query; it bounds the memory of a thread.
constexpr std::size_t kMostWaiting = 4096;
// New candidates that are worth another attempt to shrink the radius, for each that it checks.
constexpr Index kNewPerCheck = 6;
// From here an exact distance costs more than keeping a candidate waiting does.
constexpr Index kFewestDearColumns = 96;
constexpr std::size_t kLongestPartialSort = 32;
// Rows are fetched this many checks ahead, which hides the latency of memory.
constexpr Index kFetchAhead = 2;

struct Candidate {
  float score;
  Index row;
};

// The vectors that the screen sees for a block of queries, or of rows.
struct Sketches {
  Buffer<float> whole;
  Buffer<float> projected;
};

class ScreenedSearch final : public Search<DenseRows> {
 public:
  ScreenedSearch(DenseRows rows, Metric metric, Shortcuts shortcuts)
      : rows_(rows),
        metric_(metric),
        sketcher_(rows, metric),
        projection_(euclidean() ? shortcuts.basis : MatrixView<const float>{}),
        depth_(projection_.size() > 0 ? projection_.size() : rows.cols) {
    const bool bytes = euclidean() && shortcuts.byte_step > 0 && can_screen_bytes(depth_);
    loose_ = bytes || projection_.size() > 0;
    screen_ = bytes ? byte_screen(rows.rows, depth_, shortcuts.byte_step * sketcher_.scale())
                    : float_screen(rows.rows, depth_, sketcher_.fold());
    const int threads = threads_for(1.0 * rows.rows * rows.cols * (1 + projection_.size()));
    PerWorker<Sketches> scratch(threads);
    if (cosine()) squares_.ensure(rows.rows);
    parallel_blocks(rows.rows, simd::kPanelMultiple, threads, [&](Range block, int worker) {
      screen_->set_rows(block, sketch(rows, block, scratch[worker]));
      for (Index i = block.begin; cosine() && i < block.end; ++i)
        squares_[i] = metric.squares(rows, i);
    });
  }

  Index run(const DenseRows& queries, Results& results) const override {
    const int threads = threads_for(0.1 * queries.rows * rows_.rows * (depth_ + 8));
    const Index block =
        std::clamp<Index>(ceil_div(queries.rows, threads), 1, pairwise::kQueryBlock);
    PerWorker<Worker> workers(threads, this, &results);
    parallel_blocks(queries.rows, block, threads,
                    [&](Range range, int worker) { workers[worker].run(queries, range); });
    Index checked = 0;
    for (int worker = 0; worker < threads; ++worker) checked += workers[worker].checked();
    return checked;
  }

 private:
  // One thread's blocks of queries, one after the other.
  class Worker {
   public:
    Worker(const ScreenedSearch* search, Results* results)
        : search_(*search),
          results_(*results),
          few_(std::min<Index>(results->most_tied(), kMostWaiting)),
          defers_(search->loose_ ||
                  (few_ < kMostWaiting && search->rows_.cols >= kFewestDearColumns)) {}

    void run(const DenseRows& queries, Range block) {
      search_.screen_->prepare(search_.sketch(queries, block, sketches_), prepared_);
      first_ = block.begin;
      values_.ensure(block.size() * queries.cols);
      queries_.resize(block.size());
      for (Index i = 0; i < block.size(); ++i) {
        queries.copy_row(first_ + i, &values_[i * queries.cols]);
        queries_[i].sketch_norm = search_.sketcher_.norm(&sketches_.whole[i * queries.cols]);
        if (search_.cosine()) queries_[i].squares = search_.metric_.squares(queries, first_ + i);
        queries_[i].next_review = review_after(0);
        set_radius(i, results_.open(first_ + i));
      }
      search_.screen_->scan(
          prepared_, [this](const auto& tile, const float* offsets) { consume(tile, offsets); });
      for (Index i = 0; i < block.size(); ++i) {
        review(i, queries_[i].waiting.size());
        results_.close(first_ + i);
      }
    }

    Index checked() const { return checked_; }

   private:
    struct Query {
      double sketch_norm;
      double squares;
      double radius;
      float limit;
      std::vector<Candidate> waiting;
      std::size_t next_review;
    };

    void set_radius(Index i, double radius) {
      Query& query = queries_[i];
      double reach = search_.sketcher_.reach(radius, query.sketch_norm);
      if (search_.projection_.size() > 0) {
        reach = search_.projection_.reach(reach, query.sketch_norm);
      }
      query.radius = radius;
      query.limit = search_.screen_->limit(prepared_, i, reach);
    }

    void consume(const pairwise::Tile<float>& tile, const float* offsets) {
      const auto select = search_.metric_.routines().select;
      std::int32_t selected[pairwise::kReferenceBlock];
      for (Index i = 0; i < tile.values.rows; ++i) {
        // Among masses of duplicates: k earlier rows at distance 0 cannot be beaten.
        if (queries_[i].radius == 0 && results_.most_tied() != kNoRow) continue;
        const float* values = tile.values.row(i);
        const Index count = select(values, offsets, tile.values.cols, queries_[i].limit, selected);
        for (const Index j : std::span(selected, count)) {
          const Candidate candidate{values[j] + offsets[j], tile.references.begin + j};
          if (candidate.score > queries_[i].limit) continue;
          defers_ ? defer(i, candidate) : check(i, candidate.row);
        }
      }
    }

    void check(Index i, Index row) {
      const DenseRows& rows = search_.rows_;
      const double* query = &values_[i * rows.cols];
      const double distance =
          search_.cosine()
              ? search_.metric_.cosine(query, queries_[i].squares, rows, row, search_.squares_[row])
              : search_.metric_.distance(query, rows, row);
      ++checked_;
      if (distance > queries_[i].radius) return;
      const double radius = results_.offer(first_ + i, row, distance);
      if (radius < queries_[i].radius) set_radius(i, radius);
    }

    // Most rows that pass the screen early would fail it later. So they wait, and only the
    // best are checked, to shrink the radius.
    void defer(Index i, Candidate candidate) {
      Query& query = queries_[i];
      query.waiting.push_back(candidate);
      if (query.waiting.size() < query.next_review) return;
      review(i, query.waiting.size() >= kMostWaiting ? kMostWaiting / 2 : few_);
    }

    // Checks the `count` most promising candidates, and drops those that the new radius rules out.
    void review(Index i, std::size_t count) {
      check_cancelled();
      Query& query = queries_[i];
      auto& waiting = query.waiting;
      const auto promising = waiting.begin() + std::min(count, waiting.size());
      const auto better = [](const Candidate& a, const Candidate& b) { return a.score < b.score; };
      if (count < kLongestPartialSort) {
        std::partial_sort(waiting.begin(), promising, waiting.end(), better);
      } else {
        std::nth_element(waiting.begin(), promising, waiting.end(), better);
        std::sort(waiting.begin(), promising, better);
      }
      auto fetched = waiting.begin();
      for (auto at = waiting.begin(); at != promising && at->score <= query.limit; ++at) {
        for (; fetched != promising && fetched - at <= kFetchAhead; ++fetched) {
          search_.rows_.prefetch(fetched->row);
        }
        check(i, at->row);
      }
      auto kept = waiting.begin();
      for (auto at = promising; at != waiting.end(); ++at) {
        *kept = *at;
        kept += at->score <= query.limit;
      }
      waiting.erase(kept, waiting.end());
      query.next_review = review_after(waiting.size());
    }

    std::size_t review_after(std::size_t left) const {
      return std::min(kMostWaiting, 2 * left + kNewPerCheck * few_);
    }

    const ScreenedSearch& search_;
    Results& results_;
    // How many candidates settle a query.
    std::size_t few_;
    bool defers_;
    Index first_ = 0;
    Index checked_ = 0;
    Sketches sketches_;
    PreparedQueries prepared_;
    Buffer<double> values_;
    std::vector<Query> queries_;
  };

  bool cosine() const { return metric_.kind() == Metric::Kind::cosine; }
  bool euclidean() const { return sketcher_.fold() == pairwise::Fold::squared_distance; }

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

  DenseRows rows_;
  Metric metric_;
  Sketcher sketcher_;
  Projection projection_;
  Index depth_;
  // Whether many more rows pass the screen than are neighbours.
  bool loose_;
  std::unique_ptr<Screen> screen_;
  // Of each row, for cosines.
  Buffer<double> squares_;
};

}  // namespace

DenseSearch screened_search(DenseRows rows, Metric metric, Shortcuts shortcuts) {
  return std::make_unique<ScreenedSearch>(rows, metric, shortcuts);
}

}  // namespace fastml::neighbors
