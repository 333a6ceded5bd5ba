// Kernel columns of dense rows, folded by the microkernel.
#include <vector>

#include "pairwise/kernel_columns.hpp"
#include "simd/row_math.hpp"

namespace fastml::pairwise {
namespace {

// Up to this depth, taking differences costs no more than correcting dot products does.
constexpr Index kMaxDirectDepth = 16;
// Any point amid the rows keeps their norms small, so the mean of a few will do.
constexpr Index kCentreSample = 64;

// The rows hold Stored, and are folded in T.
template <class Stored, class T>
class DenseColumns final : public KernelColumns {
 public:
  explicit DenseColumns(const KernelMatrix& matrix)
      : left_(std::get<MatrixView<const Stored>>(matrix.left)),
        right_(std::get<MatrixView<const Stored>>(matrix.right)),
        link_(matrix.link),
        from_dots_(matrix.fold == Fold::squared_distance && left_.cols > kMaxDirectDepth),
        fold_(from_dots_ ? Fold::dot : matrix.fold),
        centre_(left_.cols) {
    if (from_dots_) find_centre();
  }

  void select(std::span<const Index> columns) override {
    columns_.assign(columns.begin(), columns.end());
    const Index count = std::ssize(columns), depth = right_.cols;
    packed_.pack(count, depth,
                 [rows = right_, at = columns.data(), centre = centre_.data()](Index j, Index k) {
                   return rows(at[j], k) - centre[k];
                 });
    if (!from_dots_) return;
    norms_.resize(count);
    parallel_blocks(count, kReferenceBlock, threads_for(0.1 * count * depth), [&](Range part, int) {
      Buffer<T> centred(depth);
      for (Index j = part.begin; j < part.end; ++j) {
        norms_[j] = centre_row(right_.row(columns[j]), centred.data());
      }
    });
  }

  void fill(std::span<const Index> rows, Range range, MatrixView<double> out,
            TileScratch& scratch) const override {
    const Index count = std::ssize(rows), depth = left_.cols, width = range.size();
    Buffer<T>& gathered = rows_buffer(scratch);
    gathered.ensure(count * depth);
    double row_norms[kQueryBlock];
    for (Index i = 0; i < count; ++i) {
      row_norms[i] = centre_row(left_.row(rows[i]), &gathered[i * depth]);
    }

    const MatrixView<const T> queries{gathered.data(), count, depth};
    if constexpr (kNarrow) {
      scratch.narrow_values.ensure(count * kReferenceBlock);
      packed_.fold(fold_, queries, range,
                   {scratch.narrow_values.data(), count, width, kReferenceBlock});
    } else {
      packed_.fold(fold_, queries, range, out);
    }

    for (Index i = 0; i < count; ++i) {
      if (kNarrow) math_.widen(&scratch.narrow_values[i * kReferenceBlock], out.row(i), width);
      if (from_dots_) {
        dots_to_distances<T>(
            math_, std::span(out.row(i), width), row_norms[i], &norms_[range.begin], [&](Index j) {
              return row_math_.squared_distance(left_.row(rows[i]),
                                                right_.row(columns_[range.begin + j]), depth);
            });
      }
      math_.apply_link(link_, out.row(i), width);
    }
  }

 private:
  static constexpr bool kNarrow = std::is_same_v<T, float>;

  static Buffer<T>& rows_buffer(TileScratch& scratch) {
    if constexpr (kNarrow) {
      return scratch.narrow_rows;
    } else {
      return scratch.wide_rows;
    }
  }

  double centre_row(const Stored* row, T* out) const {
    if constexpr (kNarrow) {
      return math_.centre_floats(row, centre_.data(), out, left_.cols);
    } else if constexpr (std::is_same_v<Stored, float>) {
      return math_.centre_widened(row, centre_.data(), out, left_.cols);
    } else {
      return math_.centre_doubles(row, centre_.data(), out, left_.cols);
    }
  }

  void find_centre() {
    const Index count = std::min(kCentreSample, left_.rows);
    std::vector<double> mean(left_.cols);
    for (Index i = 0; i < count; ++i) {
      row_math_.add_scaled(mean.data(), 1.0 / count, left_.row(i * left_.rows / count), left_.cols);
    }
    std::ranges::copy(mean, centre_.begin());
  }

  const simd::KernelMath& math_ = simd::routines<simd::KernelMath>();
  const simd::RowMath<Stored>& row_math_ = simd::routines<simd::RowMathTable, Stored>();
  MatrixView<const Stored> left_;
  MatrixView<const Stored> right_;
  Link link_;
  bool from_dots_;  // whether squared distances come from the dot products of centred rows
  Fold fold_;
  std::vector<T> centre_;
  std::vector<Index> columns_;
  std::vector<double> norms_;
  PackedRows<T> packed_;
};

template <class Stored>
class PrecomputedColumns final : public KernelColumns {
 public:
  explicit PrecomputedColumns(const KernelMatrix& matrix)
      : entries_(std::get<MatrixView<const Stored>>(matrix.left)) {}

  void select(std::span<const Index> columns) override {
    columns_.assign(columns.begin(), columns.end());
  }

  void fill(std::span<const Index> rows, Range range, MatrixView<double> out,
            TileScratch&) const override {
    for (Index i = 0; i < std::ssize(rows); ++i) {
      const Stored* row = entries_.row(rows[i]);
      for (Index j = 0; j < range.size(); ++j) out(i, j) = row[columns_[range.begin + j]];
    }
  }

 private:
  MatrixView<const Stored> entries_;
  std::vector<Index> columns_;
};

}  // namespace

std::unique_ptr<KernelColumns> make_dense_columns(const KernelMatrix& matrix) {
  if (std::holds_alternative<MatrixView<const double>>(matrix.left)) {
    if (matrix.precomputed) return std::make_unique<PrecomputedColumns<double>>(matrix);
    return std::make_unique<DenseColumns<double, double>>(matrix);
  }
  if (matrix.precomputed) return std::make_unique<PrecomputedColumns<float>>(matrix);
  if (matrix.single_precision) return std::make_unique<DenseColumns<float, float>>(matrix);
  return std::make_unique<DenseColumns<float, double>>(matrix);
}

}  // namespace fastml::pairwise
