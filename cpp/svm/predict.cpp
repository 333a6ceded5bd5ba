#include "svm/predict.hpp"

#include <cmath>
#include <numeric>

namespace fastml::svm {
namespace {

using pairwise::kQueryBlock;
using pairwise::kReferenceBlock;

Index pair_index(Index first, Index second, Index classes) {
  return first * (2 * classes - first - 1) / 2 + second - first - 1;
}

// The pair in which a class meets the one that a row of coefficients stands for.
Index pair_of(Index own, Index other, Index classes) {
  return other < own ? pair_index(other, own, classes) : pair_index(own, other + 1, classes);
}

template <class T, class Term>
double fold(const T* a, const T* b, Index count, const Term& term) {
  // Several sums, so that no addition waits for the last.
  constexpr Index kSums = 8;
  double sums[kSums] = {}, rest = 0;
  Index k = 0;
  for (; k + kSums <= count; k += kSums) {
    for (Index lane = 0; lane < kSums; ++lane) sums[lane] += term(a[k + lane], b[k + lane]);
  }
  for (; k < count; ++k) rest += term(a[k], b[k]);
  return std::reduce(sums, sums + kSums, rest);
}

double apply(const pairwise::Link& link, double folded) {
  using enum pairwise::LinkKind;
  if (link.kind == decay) return std::exp(-link.gamma * folded);
  if (link.kind == power) return std::pow(link.gamma * folded + link.coef0, link.degree);
  return link.kind == tanh ? std::tanh(link.gamma * folded + link.coef0) : folded;
}

template <class T>
void write_lone_row(const pairwise::KernelMatrix& kernel, double* values) {
  const T* query = std::get<MatrixView<const T>>(kernel.left).data;
  const auto vectors = std::get<MatrixView<const T>>(kernel.right);
  const auto product = [](double a, double b) { return a * b; };
  const auto square = [](double a, double b) { return (a - b) * (a - b); };
  const int threads = threads_for(0.25 * kernel.entry_cost() * vectors.rows);
  parallel_blocks(vectors.rows, kReferenceBlock, threads, [&](Range block, int) {
    for (Index j = block.begin; j < block.end; ++j) {
      values[j] = apply(kernel.link, kernel.fold == pairwise::Fold::dot
                                         ? fold(query, vectors.row(j), vectors.cols, product)
                                         : fold(query, vectors.row(j), vectors.cols, square));
    }
  });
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
      std::min(kReferenceBlock, round_up(decisions.rows / threads + 1, simd::kPanelMultiple));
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
        const Index pair = pair_of(own, other, classes);
        for (Index j = 0; j < block.size(); ++j) decisions(block.begin + j, pair) += sums(other, j);
      }
    }
  });
}

void add_lone_sums(const pairwise::KernelMatrix& kernel, std::span<const Index> class_starts,
                   MatrixView<const double> coefficients, double* decisions) {
  Buffer<double> values(kernel.cols());
  std::holds_alternative<MatrixView<const float>>(kernel.left)
      ? write_lone_row<float>(kernel, values.data())
      : write_lone_row<double>(kernel, values.data());
  const Index classes = std::ssize(class_starts) - 1;
  for (Index own = 0; own < classes; ++own) {
    const Index first = class_starts[own], count = class_starts[own + 1] - first;
    for (Index other = 0; other < classes - 1; ++other) {
      decisions[pair_of(own, other, classes)] +=
          fold(coefficients.row(other) + first, values.data() + first, count, std::multiplies{});
    }
  }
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
