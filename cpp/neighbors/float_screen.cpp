// For the Euclidean norm a tile holds -q.x, and adding |x|^2 / 2 gives (|q - x|^2 - |q|^2) / 2.
// Its rounding error is at most g (|q| |x| + |x|^2 / 2), with g the error of a float sum, and
// |x| <= |q| + reach for any row that matters. Other norms are folded from the differences.
#include "neighbors/screen.hpp"
#include "neighbors/sketch.hpp"
#include "simd/row_math.hpp"

namespace fastml::neighbors {
namespace {

using pairwise::Fold;

class FloatScreen final : public Screen {
 public:
  FloatScreen(Index rows, Index depth, Fold fold)
      : fold_(fold == Fold::squared_distance ? Fold::dot : fold),
        error_(float_sum_error(depth)),
        offsets_(round_up(rows, simd::kSelectStep), 0.0f) {
    packed_.resize(rows, depth);
  }

  void set_rows(Range block, MatrixView<const float> vectors) override {
    packed_.fill(block, [&](Index i, Index k) { return vectors(i - block.begin, k); });
    for (Index i = 0; fold_ == Fold::dot && i < block.size(); ++i) {
      offsets_[block.begin + i] = static_cast<float>(squared_norm(vectors.row(i)) / 2);
    }
  }

  void prepare(MatrixView<float> vectors, PreparedQueries& queries) const override {
    queries.vectors = vectors;
    queries.norms.resize(vectors.rows);
    for (Index i = 0; fold_ == Fold::dot && i < vectors.rows; ++i) {
      queries.norms[i] = std::sqrt(squared_norm(vectors.row(i)));
      for (Index k = 0; k < vectors.cols; ++k) vectors(i, k) = -vectors(i, k);
    }
  }

  void scan(const PreparedQueries& queries, const Consume& consume) const override {
    pairwise::scan<float>(fold_, queries.vectors, packed_, 1, [&](const auto& tile, int) {
      consume(tile, &offsets_[tile.references.begin]);
    });
  }

  float limit(const PreparedQueries& queries, Index query, double reach) const override {
    if (fold_ != Fold::dot) return float_above(reach * (1 + error_));
    const double norm = queries.norms[query], longest = norm + reach;
    return float_above((reach * reach - norm * norm) / 2 + 1.5 * error_ * longest * longest);
  }

 private:
  double squared_norm(const float* vector) const {
    return simd::routines<simd::RowMathTable, float>().dot(vector, vector, packed_.depth());
  }

  Fold fold_;
  double error_;
  Buffer<float> offsets_;
  pairwise::PackedRows<float> packed_;
};

}  // namespace

std::unique_ptr<Screen> float_screen(Index rows, Index depth, Fold fold) {
  return std::make_unique<FloatScreen>(rows, depth, fold);
}

}  // namespace fastml::neighbors
