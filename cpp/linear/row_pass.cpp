#include "linear/row_pass.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "moments/pack.hpp"
#include "simd/row_math.hpp"
#include "simd/tile.hpp"

namespace fastml::linear {
namespace {

// A block of rows should stay in cache between being scored and being added.
constexpr Index kBlockRows = 8 * simd::kTileRows;
// The widest vector of doubles.
constexpr Index kPadding = 8;
// A part reads at least this many values of X for each sum that it has to merge.
constexpr Index kValuesPerSum = 64;

struct PartSums {
  double loss;
  Buffer<double> values;  // by score for dense rows, by column for sparse ones
};

// The coefficients with a row per column of X, and then one for the intercepts.
struct Transposed {
  Transposed(MatrixView<const double> coefficients, Index features, Index row_stride)
      : stride(row_stride), values((features + 1) * stride, 0.0) {
    for (Index k = 0; k < coefficients.rows; ++k) {
      for (Index j = 0; j < coefficients.cols; ++j) values[j * stride + k] = coefficients(k, j);
    }
  }

  Index stride;
  Buffer<double> values;
};

template <class T>
[[gnu::always_inline]] inline void prefetch(MatrixView<const T> x, Range rows) {
  constexpr Index kPerLine = kCacheLine / sizeof(T);
  for (Index i = rows.begin; i < rows.end; ++i) {
    for (Index j = 0; j < x.cols; j += kPerLine) __builtin_prefetch(x.row(i) + j, 0, 2);
  }
}

template <class T>
PartSums sum_part(MatrixView<const T> x, Range part, const RowPass& pass,
                  const Transposed& by_column, const RowRule& rule) {
  const auto& tile = simd::routines<simd::TileTable, double>();
  const auto dot = simd::routines<simd::RowMathTable, double>().dot;
  const auto pack = simd::routines<simd::PackTable, T>().to_double;
  const Index n_scores = pass.coefficients.rows, width = round_up(x.cols + 1, kPadding);
  const Index score_stride = by_column.stride;
  PartSums sums{0, Buffer<double>(n_scores * width, 0.0)};
  Buffer<double> block(std::min(kBlockRows, part.size()) * width, 0.0);
  Buffer<double> scores(kBlockRows * score_stride);

  for (Index first = part.begin; first < part.end; first += kBlockRows) {
    check_cancelled();
    const Index count = std::min(kBlockRows, part.end - first);
    for (Index i = 0; i < count; ++i) {
      double* row = &block[i * width];
      row[x.cols] = 1;
      pack(x.row(first + i), pass.centre.data(), 1, x.cols, row, simd::kSlabWidth);
      for (Index j = 0; pass.square && j < x.cols; ++j) row[j] *= row[j];
    }
    const Index group = n_scores == 1 ? 1 : simd::kTileRows;
    for (Index i = 0; i < count; i += group) {
      // The next block arrives from memory while this one is scored.
      prefetch(x, {first + count + i, std::min(x.rows, first + count + i + group)});
      if (n_scores == 1) {
        scores[i] = dot(&block[i * width], by_column.values.data(), width);
      } else {
        tile.dot({std::min(group, count - i), score_stride, x.cols + 1, &block[i * width], width, 1,
                  by_column.values.data(), tile.panel_width, score_stride,
                  &scores[i * score_stride], score_stride});
      }
    }
    sums.loss += rule.apply({first, first + count}, {scores.data(), count, n_scores, score_stride});
    tile.dot({n_scores, width, count, scores.data(), 1, score_stride, block.data(),
              tile.panel_width, width, sums.values.data(), width, true});
  }
  return sums;
}

// `fixed_scores` is their number if that is known when compiling, and else 0.
template <Index fixed_scores, class T>
PartSums sum_sparse_part(CsrView<T> x, Range part, const RowPass& pass, const Transposed& by_column,
                         const RowRule& rule) {
  const Index n_scores = fixed_scores ? fixed_scores : pass.coefficients.rows;
  const double* coefficients = by_column.values.data();
  PartSums sums{0, Buffer<double>((x.cols + 1) * n_scores, 0.0)};
  Buffer<double> scores(kBlockRows * n_scores);
  double* const totals = sums.values.data();
  const bool square = pass.square;
  const auto add_scaled = [=](double* __restrict to, double scale, const double* __restrict from) {
    for (Index k = 0; k < n_scores; ++k) to[k] += scale * from[k];
  };

  for (Index first = part.begin; first < part.end; first += kBlockRows) {
    check_cancelled();
    const Index count = std::min(kBlockRows, part.end - first);
    // The Hessian's diagonal does not depend on the scores.
    std::fill_n(scores.data(), count * n_scores, 0.0);
    for (Index i = 0; !square && i < count; ++i) {
      const SparseRow<T> row = x.row(first + i);
      double single = 0;
      double* out = fixed_scores == 1 ? &single : &scores[i * n_scores];
      add_scaled(out, 1, coefficients + x.cols * n_scores);
      for (Index at = 0; at < row.size; ++at) {
        add_scaled(out, row.values[at], coefficients + row.columns[at] * n_scores);
      }
      if constexpr (fixed_scores == 1) scores[i] = single;
    }
    sums.loss += rule.apply({first, first + count}, {scores.data(), count, n_scores});
    for (Index i = 0; i < count; ++i) {
      const SparseRow<T> row = x.row(first + i);
      const double single = scores[i * n_scores];
      if (fixed_scores == 1 && single == 0) continue;
      const double* multipliers = fixed_scores == 1 ? &single : &scores[i * n_scores];
      add_scaled(totals + x.cols * n_scores, 1, multipliers);
      for (Index at = 0; at < row.size; ++at) {
        const double value = row.values[at];
        add_scaled(totals + row.columns[at] * n_scores, square ? value * value : value,
                   multipliers);
      }
    }
  }
  return sums;
}

template <class T>
PartSums sum_part(CsrView<T> x, Range part, const RowPass& pass, const Transposed& by_column,
                  const RowRule& rule) {
  return pass.coefficients.rows == 1 ? sum_sparse_part<1>(x, part, pass, by_column, rule)
                                     : sum_sparse_part<0>(x, part, pass, by_column, rule);
}

}  // namespace

template <class Rows>
double run_pass(Rows x, const RowPass& pass, const RowRule& rule, MatrixView<double> sums) {
  constexpr bool kSparse = requires { x.stored(); };
  const Index n_scores = sums.rows, width = round_up(x.cols + 1, kPadding);
  Index stored = x.rows * x.cols;
  if constexpr (kSparse) stored = x.stored();
  const Transposed by_column(pass.coefficients, width - 1,
                             kSparse || n_scores == 1 ? n_scores : round_up(n_scores, kPadding));
  // Sparse entries cost several times as much as dense ones, so smaller parts pay.
  const Index parts = stored / (width * (kSparse ? kValuesPerSum / 16 : kValuesPerSum));
  const PartSums total = parallel_sum(
      x.rows, 8 * kBlockRows,
      threads_for((kSparse ? 4.0 * stored : stored) * n_scores + 20.0 * x.rows),
      [&](Range part, int) { return sum_part(x, part, pass, by_column, rule); },
      [](PartSums& left, const PartSums& right) {
        left.loss += right.loss;
        for (Index i = 0; i < left.values.size(); ++i) left.values[i] += right.values[i];
      },
      std::clamp<Index>(parts, 1, kMaxSumParts / 2));
  for (Index k = 0; k < n_scores; ++k) {
    for (Index j = 0; j < sums.cols; ++j) {
      sums(k, j) = total.values[kSparse ? j * n_scores + k : k * width + j];
    }
  }
  return total.loss;
}

template double run_pass(MatrixView<const float>, const RowPass&, const RowRule&,
                         MatrixView<double>);
template double run_pass(MatrixView<const double>, const RowPass&, const RowRule&,
                         MatrixView<double>);
template double run_pass(CsrView<float>, const RowPass&, const RowRule&, MatrixView<double>);
template double run_pass(CsrView<double>, const RowPass&, const RowRule&, MatrixView<double>);

}  // namespace fastml::linear
