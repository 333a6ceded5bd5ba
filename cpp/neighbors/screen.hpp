// Scans that compare a block of query vectors with one vector for each row, in low precision.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "pairwise/scan.hpp"

namespace fastml::neighbors {

// A block of queries in the form that its screen needs.
struct PreparedQueries {
  MatrixView<float> vectors;
  std::vector<std::int8_t> bytes;
  std::vector<std::int32_t> corrections;
  // For each query, its Euclidean norm and how far rounding has moved it, in the screen's units.
  std::vector<double> norms;
  std::vector<double> errors;
};

// The score of a pair is its entry in a tile plus the row's offset.
class Screen {
 public:
  using Consume = std::function<void(const pairwise::Tile<float>& tile, const float* offsets)>;

  virtual ~Screen() = default;
  // Threads may set different blocks of simd::kPanelMultiple rows.
  virtual void set_rows(Range block, MatrixView<const float> vectors) = 0;
  // May overwrite the vectors, which must outlive the scan.
  virtual void prepare(MatrixView<float> vectors, PreparedQueries& queries) const = 0;
  virtual void scan(const PreparedQueries& queries, const Consume& consume) const = 0;
  // The highest score that a row can get if its vector is within `reach` of the query's.
  virtual float limit(const PreparedQueries& queries, Index query, double reach) const = 0;
};

std::unique_ptr<Screen> float_screen(Index rows, Index depth, pairwise::Fold fold);

// Whether byte_screen() can run on this CPU, for vectors of this length.
bool can_screen_bytes(Index depth);
// For the Euclidean norm: rounds the vectors to multiples of `step`, and scans four times faster.
std::unique_ptr<Screen> byte_screen(Index rows, Index depth, double step);

}  // namespace fastml::neighbors
