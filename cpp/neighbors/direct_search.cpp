// Searches that look at every distance.
#include "base/parallel.hpp"
#include "neighbors/search.hpp"

namespace fastml::neighbors {
namespace {

// The queries of a block share each row while it is in the first-level cache.
constexpr Index kQueryBlock = 8;
constexpr Index kRowsPerPoll = 1024;

class DirectSearch final : public Search<DenseRows> {
 public:
  DirectSearch(DenseRows rows, Metric metric) : rows_(rows), metric_(metric) {}

  Index run(const DenseRows& queries, Results& results) const override {
    const int threads = threads_for(1.0 * queries.rows * rows_.rows * rows_.cols);
    const Index block = std::clamp<Index>(queries.rows / threads, 1, kQueryBlock);
    parallel_blocks(queries.rows, block, threads,
                    [&](Range range, int) { run_block(queries, range, results); });
    return queries.rows * rows_.rows;
  }

 private:
  void run_block(const DenseRows& queries, Range block, Results& results) const {
    Buffer<double> values(block.size() * rows_.cols);
    double radii[kQueryBlock];
    for (Index i = 0; i < block.size(); ++i) {
      queries.copy_row(block.begin + i, &values[i * rows_.cols]);
      radii[i] = results.open(block.begin + i);
    }
    for (Index row = 0; row < rows_.rows; ++row) {
      if (row % kRowsPerPoll == 0) check_cancelled();
      for (Index i = 0; i < block.size(); ++i) {
        const double distance = metric_.distance(&values[i * rows_.cols], rows_, row);
        if (!(distance > radii[i])) radii[i] = results.offer(block.begin + i, row, distance);
      }
    }
    for (Index query = block.begin; query < block.end; ++query) results.close(query);
  }

  DenseRows rows_;
  Metric metric_;
};

// each_distance(query, f) calls f(row, distance).
template <class EachDistance>
void offer_all(Index queries, double entries, Results& results, const EachDistance& each_distance) {
  parallel_blocks(queries, kQueryBlock, threads_for(entries), [&](Range block, int) {
    for (Index query = block.begin; query < block.end; ++query) {
      double radius = results.open(query);
      each_distance(query, [&](Index row, double distance) {
        if (!(distance > radius)) radius = results.offer(query, row, distance);
      });
      results.close(query);
    }
  });
}

}  // namespace

DenseSearch direct_search(DenseRows rows, Metric metric) {
  return std::make_unique<DirectSearch>(rows, metric);
}

void offer_distances(const DenseRows& distances, Results& results) {
  const double entries = 1.0 * distances.rows * distances.cols;
  offer_all(distances.rows, entries, results, [&](Index query, const auto& offer) {
    distances.with_row(query, [&](const auto* values) {
      for (Index row = 0; row < distances.cols; ++row) offer(row, values[row]);
    });
  });
}

void offer_distances(const SparseRows& distances, Results& results) {
  const double entries = 1.0 * distances.stored();
  offer_all(distances.rows, entries, results, [&](Index query, const auto& offer) {
    const SparseRow<double> stored = distances.row(query);
    for (Index at = 0; at < stored.size; ++at) offer(stored.columns[at], stored.values[at]);
  });
}

}  // namespace fastml::neighbors
