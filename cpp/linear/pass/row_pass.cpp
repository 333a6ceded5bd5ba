#include "linear/pass/row_pass.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <type_traits>

#include "base/parallel.hpp"
#include "linear/entries.hpp"
#include "linear/pass/one_score.hpp"
#include "simd/tile.hpp"

namespace fastml::linear {
namespace {

// A block of rows should stay in cache between being scored and being added: the second level
// with several scores, and the first with one.
constexpr Index kBlockRows = 8 * simd::kTileRows;
constexpr Index kOneScoreBytes = 12 << 10;
constexpr Index kMostOneScoreRows = 256;
// The widest vector.
template <class P>
constexpr Index kPadding = 64 / sizeof(P);
// A part reads at least this many values of X in all, and for each sum that it has to merge.
constexpr Index kValuesPerPart = 1 << 14;
constexpr Index kValuesPerSum = 24;
constexpr Index kSparseValuesPerSum = 2;
constexpr Index kColumnsPerItem = 256;

template <class Rows>
constexpr bool kIsSparse = requires(Rows x) { x.stored(); };
template <class Rows>
constexpr bool kHasFloat32 = std::is_same_v<Rows, MatrixView<const float>>;

struct PartSums {
  double loss;
  Buffer<double> values;  // by score for dense rows, by column for sparse ones
};

// What a pass reads besides X, in the precision P of its products.
template <class P>
struct Operands {
  Operands(const RowPass& pass, Index rows, Index row_stride)
      : stride(row_stride), by_column(rows * stride), centre(rows, P{0}) {
    const MatrixView<const double> given = pass.coefficients;
    const Index columns = std::ssize(pass.centre);
    std::ranges::copy(pass.centre, centre.data());
    parallel_blocks(rows, kColumnsPerItem, threads_for(8.0 * rows * stride), [&](Range range, int) {
      std::fill_n(&by_column[range.begin * stride], range.size() * stride, P{0});
      for (Index k = 0; k < given.rows; ++k) {
        for (Index j = range.begin; j < std::min(range.end, given.cols); ++j) {
          by_column[j * stride + k] = static_cast<P>(given(k, j));
        }
      }
    });
    if (given.rows == 1 && given.cols > columns) {
      intercept = given(0, columns);
      by_column[columns * stride] = 0;
    }
  }

  Index stride;
  // A row per column of X, and then one for the intercepts. A single intercept stands apart.
  Buffer<P> by_column;
  double intercept = 0;
  Buffer<P> centre;
};

template <class T, class P>
const BlockRoutines<T, P>& block_routines() {
  if constexpr (std::is_same_v<P, float>) {
    return simd::routines<OneScoreTable>().float32;
  } else if constexpr (std::is_same_v<T, float>) {
    return simd::routines<OneScoreTable>().widening;
  } else {
    return simd::routines<OneScoreTable>().float64;
  }
}

// Calls visit(rows, block) for each block of a part.
template <class T, class P, class Visit>
void for_blocks(MatrixView<const T> x, Range part, Index size, const P* centre,
                const Visit& visit) {
  for (Index first = part.begin; first < part.end; first += size) {
    check_cancelled();
    const Index count = std::min(size, part.end - first), after = x.rows - first - count;
    visit(Range{first, first + count},
          CentredBlock<T, P>{x.row(first), count, x.cols, x.stride, centre,
                             std::min(count, after) * x.stride, after * x.cols >= kPadding<P>});
  }
}

template <class T>
Index one_score_rows(MatrixView<const T> x) {
  const Index rows = kOneScoreBytes / (x.cols * Index{sizeof(T)} + 1);
  return std::min(round_up(rows + 1, 4), kMostOneScoreRows);
}

double sum_of(const double* values, Index count) {
  double sums[4] = {};
  for (; count >= 4; count -= 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += values[count - 4 + lane];
  }
  return std::accumulate(values, values + count, (sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class P>
Buffer<double> widened(Buffer<P> values) {
  if constexpr (std::is_same_v<P, double>) {
    return values;
  } else {
    Buffer<double> result(values.size());
    std::ranges::copy(values, result.data());
    return result;
  }
}

template <class T, class P>
PartSums sum_one_score(MatrixView<const T> x, Range part, const RowPass& pass,
                       const Operands<P>& operands, const RowRule& rule) {
  const auto& routines = block_routines<T, P>();
  const Index width = operands.centre.size();
  Buffer<P> sums(width, P{0}), unused(pass.square ? width : 1, P{0});
  double scores[kMostOneScoreRows] = {}, loss = 0, total = 0;
  for_blocks(x, part, one_score_rows(x), operands.centre.data(),
             [&](Range rows, const auto& block) {
               // The Hessian's diagonal does not depend on the scores.
               if (!pass.square) routines.score(block, operands.by_column.data(), scores);
               for (Index i = 0; i < block.rows; ++i) scores[i] += operands.intercept;
               loss += rule.apply(rows, {scores, block.rows, 1});
               total += sum_of(scores, block.rows);
               if (pass.square)
                 return routines.add_with_squares(block, scores, unused.data(), sums.data());
               routines.add(block, scores, sums.data());
             });
  PartSums result{loss, widened(std::move(sums))};
  result.values[x.cols] = total;
  return result;
}

// The rule works in float64.
template <class P>
double apply_rule(const RowRule& rule, Range rows, MatrixView<P> scores, Buffer<double>& scratch) {
  if constexpr (std::is_same_v<P, double>) {
    return rule.apply(rows, scores);
  } else {
    const Index size = scores.rows * scores.stride;
    scratch.ensure(size);
    std::copy_n(scores.data, size, scratch.data());
    const double loss = rule.apply(rows, {scratch.data(), scores.rows, scores.cols, scores.stride});
    std::copy_n(scratch.data(), size, scores.data);
    return loss;
  }
}

template <class T, class P>
PartSums sum_part(MatrixView<const T> x, Range part, const RowPass& pass,
                  const Operands<P>& operands, const RowRule& rule) {
  if (pass.coefficients.rows == 1) return sum_one_score(x, part, pass, operands, rule);
  const auto& tile = simd::routines<simd::TileTable, P>();
  const Index n_scores = pass.coefficients.rows, width = operands.centre.size();
  // An odd number of cache lines spreads the rows over all cache sets.
  const Index stride = (width / kPadding<P> | 1) * kPadding<P>, score_stride = operands.stride;
  Buffer<P> sums(n_scores * width, P{0}), block(std::min(kBlockRows, part.size()) * stride, P{0});
  Buffer<P> scores(kBlockRows * score_stride, P{0});
  Buffer<double> wide_scores;
  double loss = 0;

  for_blocks(x, part, kBlockRows, operands.centre.data(), [&](Range rows, const auto& source) {
    const Index count = rows.size();
    block_routines<T, P>().copy(source, block.data(), stride);
    if (pass.square) {
      for (Index at = 0; at < count * stride; ++at) block[at] *= block[at];
    } else {
      // The next block arrives from memory while this one is scored.
      tile.dot({count, score_stride, x.cols + 1, block.data(), stride, 1, operands.by_column.data(),
                tile.panel_width, score_stride, scores.data(), score_stride, false, x.row(rows.end),
                source.ahead * Index{sizeof(T)}});
    }
    loss += apply_rule<P>(rule, rows, {scores.data(), count, n_scores, score_stride}, wide_scores);
    tile.dot({n_scores, round_up(x.cols + 1, tile.lanes), count, scores.data(), 1, score_stride,
              block.data(), tile.panel_width, stride, sums.data(), width, true});
  });
  return {loss, widened(std::move(sums))};
}

// `fixed_scores` is their number if that is known when compiling, and else 0.
template <Index fixed_scores, class T>
PartSums sum_sparse_part(CsrView<T> x, Range part, const RowPass& pass,
                         const Operands<double>& operands, const RowRule& rule) {
  const Index n_scores = fixed_scores ? fixed_scores : pass.coefficients.rows;
  const double* coefficients = operands.by_column.data();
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
      double only = operands.intercept;
      double* out = fixed_scores == 1 ? &only : &scores[i * n_scores];
      add_scaled(out, 1, coefficients + x.cols * n_scores);
      for (Index at = 0; at < row.size; ++at) {
        add_scaled(out, row.values[at], coefficients + row.columns[at] * n_scores);
      }
      if constexpr (fixed_scores == 1) scores[i] = only;
    }
    sums.loss += rule.apply({first, first + count}, {scores.data(), count, n_scores});
    for (Index i = 0; i < count; ++i) {
      const SparseRow<T> row = x.row(first + i);
      const double only = scores[i * n_scores];
      if (fixed_scores == 1 && only == 0) continue;
      const double* multipliers = fixed_scores == 1 ? &only : &scores[i * n_scores];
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
PartSums sum_part(CsrView<T> x, Range part, const RowPass& pass, const Operands<double>& operands,
                  const RowRule& rule) {
  return pass.coefficients.rows == 1 ? sum_sparse_part<1>(x, part, pass, operands, rule)
                                     : sum_sparse_part<0>(x, part, pass, operands, rule);
}

// The sum of summarise(part of the rows), where a summary has `n_scores` sums for each column.
template <class Rows, class Summarise>
PartSums sum_parts(Rows x, Index n_scores, const Summarise& summarise) {
  Index stored = x.rows * x.cols;
  if constexpr (kIsSparse<Rows>) stored = x.stored();
  const double work = ((kIsSparse<Rows> ? 4.0 * stored : stored) + 20.0 * x.rows) * n_scores;
  const Index per_sum = kIsSparse<Rows> ? kSparseValuesPerSum : kValuesPerSum;
  const auto parts = std::clamp<Index>(
      std::min<double>(stored / ((x.cols + 1) * per_sum), work / (n_scores * kValuesPerPart)), 1,
      kMaxSumParts / 2);
  // Beyond a few parts, each must be larger. A power of two is shared evenly by most teams.
  const std::size_t kept =
      std::bit_floor<std::size_t>(std::max(std::min<Index>(parts, 4), parts / 4));
  return parallel_sum(
      x.rows, 2 * simd::kTileRows, threads_for(work),
      [&](Range part, int) { return summarise(part); },
      [](PartSums& left, const PartSums& right) {
        left.loss += right.loss;
        simd::routines<simd::RowMathTable, double>().add_scaled(
            left.values.data(), 1, right.values.data(), left.values.size());
      },
      kept);
}

template <class P, class Rows>
double run_pass_in(Rows x, const RowPass& pass, const RowRule& rule, MatrixView<double> sums) {
  const Index n_scores = sums.rows, width = round_up(x.cols + 1, kPadding<P>);
  const Index lanes = simd::routines<simd::TileTable, P>().lanes;
  const Operands<P> operands(
      pass, width, kIsSparse<Rows> || n_scores == 1 ? n_scores : round_up(n_scores, lanes));
  const PartSums total =
      sum_parts(x, n_scores, [&](Range part) { return sum_part(x, part, pass, operands, rule); });
  parallel_blocks(
      sums.cols, kColumnsPerItem, threads_for(8.0 * n_scores * width), [&](Range range, int) {
        for (Index k = 0; k < n_scores; ++k) {
          for (Index j = range.begin; j < range.end; ++j) {
            sums(k, j) = total.values[kIsSparse<Rows> ? j * n_scores + k : k * width + j];
          }
        }
      });
  return total.loss;
}

template <class P, class Rows>
void sum_columns_in(Rows x, std::span<const double> centre, std::span<const double> weights,
                    MatrixView<double> sums) {
  const Index width = round_up(x.cols + 1, kPadding<P>);
  Buffer<P> padded(width, P{0});
  std::ranges::copy(centre, padded.data());
  const PartSums total = sum_parts(x, 1, [&](Range part) {
    Buffer<P> values(2 * width, P{0});
    P *plain = values.data(), *squares = plain + width;
    if constexpr (kIsSparse<Rows>) {
      for (Index i = part.begin; i < part.end; ++i) {
        for_entries(x, i, [&, weight = weights[i]](Index j, double value) {
          plain[j] += weight * value;
          squares[j] += weight * value * value;
        });
      }
    } else {
      for_blocks(x, part, one_score_rows(x), padded.data(), [&](Range rows, const auto& block) {
        block_routines<typename Rows::Value, P>().add_with_squares(block, &weights[rows.begin],
                                                                   plain, squares);
      });
    }
    return PartSums{sum_of(&weights[part.begin], part.size()), widened(std::move(values))};
  });
  for (Index power = 0; power < 2; ++power) {
    std::copy_n(&total.values[power * width], x.cols, sums.row(power));
    sums(power, x.cols) = total.loss;
  }
}

}  // namespace

template <class Rows>
double run_pass(Rows x, const RowPass& pass, const RowRule& rule, MatrixView<double> sums) {
  if constexpr (kHasFloat32<Rows>) {
    if (pass.float32) return run_pass_in<float>(x, pass, rule, sums);
  }
  return run_pass_in<double>(x, pass, rule, sums);
}

template <class Rows>
void sum_columns(Rows x, std::span<const double> centre, std::span<const double> weights,
                 bool float32, MatrixView<double> sums) {
  if constexpr (kHasFloat32<Rows>) {
    if (float32) return sum_columns_in<float>(x, centre, weights, sums);
  }
  sum_columns_in<double>(x, centre, weights, sums);
}

#define FASTML_INSTANTIATE(Rows)                                                          \
  template double run_pass(Rows, const RowPass&, const RowRule&, MatrixView<double>);     \
  template void sum_columns(Rows, std::span<const double>, std::span<const double>, bool, \
                            MatrixView<double>);
FASTML_INSTANTIATE(MatrixView<const float>)
FASTML_INSTANTIATE(MatrixView<const double>)
FASTML_INSTANTIATE(CsrView<float>)
FASTML_INSTANTIATE(CsrView<double>)

}  // namespace fastml::linear
