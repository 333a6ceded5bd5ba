#pragma once

#include <span>

#include "base/matrix.hpp"
#include "base/parallel.hpp"

namespace fastml {

// The first highest score of each row. NumPy's argmax pays for a call per row.
template <class T>
void find_best_columns(MatrixView<const T> scores, std::span<Index> best) {
  constexpr Index kBlockRows = 1024;
  const int threads = threads_for(2.0 * scores.rows * scores.cols);
  parallel_blocks(scores.rows, kBlockRows, threads, [&](Range block, int) {
    for (Index i = block.begin; i < block.end; ++i) {
      const T* row = scores.row(i);
      T highest = row[0];
      Index found = 0;
      for (Index j = 1; j < scores.cols; ++j) {
        // Without a branch, which would be mispredicted.
        const T score = row[j];
        found = std::max(found, j * (score > highest));
        highest = highest > score ? highest : score;
      }
      best[i] = found;
    }
  });
}

}  // namespace fastml
