#include "svm/predict.hpp"

namespace fastml::svm {
namespace {

using pairwise::kQueryBlock;
using pairwise::kReferenceBlock;

// Fewer queries in a block would not repay laying out the support vectors for it.
constexpr Index kFewestQueries = 32;

Index pair_index(Index first, Index second, Index classes) {
  return first * (2 * classes - first - 1) / 2 + second - first - 1;
}

// sums += coefficients x tile
void accumulate(MatrixView<const double> coefficients, MatrixView<const double> tile,
                MatrixView<double> sums) {
  const auto& routines = simd::routines<simd::TileTable, double>();
  routines.dot({
      .rows = sums.rows,
      .cols = sums.cols,
      .depth = tile.rows,
      .a = coefficients.data,
      .a_row_stride = coefficients.stride,
      .a_depth_stride = 1,
      .b = tile.data,
      .b_panel_stride = routines.panel_width,
      .b_depth_stride = tile.stride,
      .out = sums.data,
      .out_stride = sums.stride,
      .accumulate = true,
  });
}

}  // namespace

void add_kernel_sums(const pairwise::KernelMatrix& kernel, std::span<const Index> class_starts,
                     MatrixView<const double> coefficients, MatrixView<double> decisions) {
  const Index classes = std::ssize(class_starts) - 1;
  const int threads = threads_for(kernel.entry_cost() * kernel.rows() * decisions.rows / 4);
  const Index block_size =
      std::min(kReferenceBlock, round_up(decisions.rows / threads + 1, kFewestQueries));
  PerWorker<pairwise::KernelReader> readers(threads, kernel);

  parallel_blocks(decisions.rows, block_size, threads, [&](Range block, int worker) {
    readers[worker].select(block);
    std::vector<double> storage;
    for (Index own = 0; own < classes; ++own) {
      storage.assign((classes - 1) * block.size(), 0.0);
      const MatrixView<double> sums{storage.data(), classes - 1, block.size()};
      for (Index first = class_starts[own]; first < class_starts[own + 1]; first += kQueryBlock) {
        check_cancelled();
        const Range part{first, std::min(class_starts[own + 1], first + kQueryBlock)};
        accumulate(coefficients.col_range(part), readers[worker].read(part), sums);
      }
      for (Index other = 0; other < classes - 1; ++other) {
        const Index pair =
            other < own ? pair_index(other, own, classes) : pair_index(own, other + 1, classes);
        for (Index j = 0; j < block.size(); ++j) decisions(block.begin + j, pair) += sums(other, j);
      }
    }
  });
}

void count_votes(MatrixView<const double> decisions, MatrixView<double> votes,
                 MatrixView<double> confidence) {
  const Index classes = votes.cols;
  const int threads = threads_for(4.0 * decisions.rows * decisions.cols);
  parallel_blocks(decisions.rows, kReferenceBlock, threads, [&](Range block, int) {
    for (Index i = block.begin; i < block.end; ++i) {
      std::fill_n(votes.row(i), classes, 0.0);
      std::fill_n(confidence.row(i), classes, 0.0);
      const double* decision = decisions.row(i);
      for (Index first = 0; first < classes; ++first) {
        for (Index second = first + 1; second < classes; ++second, ++decision) {
          votes(i, *decision > 0 ? first : second) += 1;
          confidence(i, first) += *decision;
          confidence(i, second) -= *decision;
        }
      }
    }
  });
}

}  // namespace fastml::svm
