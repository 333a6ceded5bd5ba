// Kernel columns of dense rows, folded by the microkernel.
#include <vector>

#include "pairwise/kernel_columns.hpp"
#include "pairwise/panel_math.hpp"
#include "pairwise/stored_rows.hpp"
#include "simd/row_math.hpp"

namespace fastml::pairwise {
namespace {

// What the two layouts below share. The rows hold Stored, and are folded in T.
template <class Stored, class T>
class DenseOperands : public KernelColumns {
 protected:
  explicit DenseOperands(const KernelMatrix& matrix)
      : left_(std::get<MatrixView<const Stored>>(matrix.left)),
        right_(std::get<MatrixView<const Stored>>(matrix.right)),
        link_(matrix.link),
        from_dots_(!matrix.centre.empty()),
        fold_(from_dots_ ? Fold::dot : matrix.fold),
        centre_(left_.cols) {
    std::ranges::copy(matrix.centre, centre_.begin());
  }

  double centre_row(const Stored* row, T* out) const {
    return stored_.centre_row(row, centre_.data(), out, left_.cols);
  }

  // Makes entries of the folds of `row` with other(j), given their centred squared norms.
  template <class Other>
  void finish(std::span<double> values, const Stored* row, double norm, const double* norms,
              const Other& other) const {
    const auto direct = [&](Index j) {
      return row_math_.squared_distance(row, other(j), left_.cols);
    };
    if (from_dots_) dots_to_distances<T>(math_, values, norm, norms, direct);
    math_.apply_link(link_, values.data(), std::ssize(values));
  }

  const simd::StoredRowRoutines<Stored, T>& stored_ =
      simd::routines<simd::StoredRowTable>().of<Stored, T>();
  const simd::KernelMath& math_ = simd::routines<simd::KernelMath>();
  const simd::RowMath<Stored>& row_math_ = simd::routines<simd::RowMathTable, Stored>();
  MatrixView<const Stored> left_;
  MatrixView<const Stored> right_;
  Link link_;
  bool from_dots_;  // whether squared distances come from the dot products of centred rows
  Fold fold_;
  std::vector<T> centre_;
};

// A matrix of one column would fill one lane of a panel, and use each prepared row once. So here
// the lanes run down the left rows, which are read where they stand.
template <class Stored, class T>
class OneColumn final : public DenseOperands<Stored, T> {
  using Base = DenseOperands<Stored, T>;
  using Base::left_, Base::right_, Base::stored_;

 public:
  explicit OneColumn(const KernelMatrix& matrix)
      : Base(matrix),
        centred_(left_.cols),
        norm_(this->centre_row(right_.row(0), centred_.data())) {}

  void select(std::span<const Index>) override {}

  void fill(const KernelRows& rows, Range part, Range, MatrixView<double> out,
            TileScratch&) const override {
    const auto fold =
        this->from_dots_ ? stored_.centred_dot : stored_.folds[static_cast<int>(this->fold_)];
    double values[kQueryBlock], norms[kQueryBlock];
    for (Index first = 0; first < part.size(); first += kQueryBlock) {
      const Index count = std::min(kQueryBlock, part.size() - first);
      const Index* indices = &rows.indices[part.begin + first];
      fold({left_.data, left_.stride, indices, count, left_.cols, centred_.data(), values,
            this->centre_.data(), norms});
      this->finish(std::span(values, count), right_.row(0), norm_, norms,
                   [&](Index i) { return left_.row(indices[i]); });
      for (Index i = 0; i < count; ++i) out(first + i, 0) = values[i];
    }
  }

 private:
  Buffer<T> centred_;
  double norm_;
};

template <class Stored, class T>
class PackedColumns final : public DenseOperands<Stored, T> {
  using Base = DenseOperands<Stored, T>;
  using Base::left_, Base::right_, Base::centre_row;

 public:
  explicit PackedColumns(const KernelMatrix& matrix)
      : Base(matrix), skips_zeros_(matrix.skips_zeros()) {}

  void select(std::span<const Index> columns) override {
    const Index count = std::ssize(columns), depth = right_.cols, lanes = tile_.lanes;
    columns_.assign(columns.begin(), columns.end());
    norms_.resize(count);
    packed_.resize(count, depth);
    parallel_blocks(count, simd::kPanelMultiple, layout_threads(count), [&](Range part, int) {
      Buffer<T> centred(lanes * depth);
      for (Index first = part.begin; first < part.end; first += lanes) {
        const Index rows = std::min(lanes, part.end - first);
        for (Index i = 0; i < rows; ++i) {
          norms_[first + i] = centre_row(right_.row(columns[first + i]), &centred[i * depth]);
        }
        panels_.transpose(centred.data(), rows, depth, packed_.start_of(first), tile_.panel_width);
      }
    });
  }

  void prepare(std::span<const Index> indices, KernelRows& rows) const override {
    const Index count = std::ssize(indices), depth = left_.cols;
    KernelColumns::prepare(indices, rows);
    rows.norms.resize(count);
    if (is_read_in_place(rows)) return;
    values_of(rows).ensure(count * depth);
    if (skips_zeros_) {
      rows.offsets.ensure(count * depth);
      rows.counts.resize(count);
    }
    parallel_blocks(count, kRowsPerItem, layout_threads(count), [&](Range part, int) {
      for (Index i = part.begin; i < part.end; ++i) {
        T* values = &values_of(rows)[i * depth];
        rows.norms[i] = centre_row(left_.row(indices[i]), values);
        if (!skips_zeros_) continue;
        rows.counts[i] =
            panels_.list_nonzeros(values, depth, tile_.panel_width, &rows.offsets[i * depth]);
      }
    });
  }

  void fill(const KernelRows& rows, Range part, Range range, MatrixView<double> out,
            TileScratch& scratch) const override {
    const Index width = range.size();
    if constexpr (kNarrow) {
      scratch.narrow_values.ensure(part.size() * kReferenceBlock);
      fold(rows, part, range, {scratch.narrow_values.data(), part.size(), width, kReferenceBlock});
    } else {
      fold(rows, part, range, out);
    }
    for (Index i = 0; i < part.size(); ++i) {
      if (kNarrow)
        this->math_.widen(&scratch.narrow_values[i * kReferenceBlock], out.row(i), width);
      this->finish(std::span(out.row(i), width), left_.row(rows.indices[part.begin + i]),
                   rows.norms[part.begin + i], &norms_[range.begin],
                   [&](Index j) { return right_.row(columns_[range.begin + j]); });
    }
  }

 private:
  static constexpr bool kNarrow = std::is_same_v<T, float>;
  static constexpr Index kRowsPerItem = 32;

  int layout_threads(Index rows) const { return threads_for(2.0 * rows * left_.cols); }

  static auto& values_of(auto& rows) {
    if constexpr (kNarrow) {
      return rows.narrow;
    } else {
      return rows.wide;
    }
  }

  // Whether a copy of the rows would only repeat a part of the left matrix.
  bool is_read_in_place(const KernelRows& rows) const {
    return std::is_same_v<Stored, T> && !this->from_dots_ && !skips_zeros_ && rows.are_consecutive;
  }

  void fold(const KernelRows& rows, Range part, Range range, MatrixView<T> out) const {
    const Index depth = left_.cols;
    if constexpr (std::is_same_v<Stored, T>) {
      if (is_read_in_place(rows)) {
        const Index first = rows.indices[part.begin];
        return packed_.fold(this->fold_, left_.row_range({first, first + part.size()}), range, out);
      }
    }
    const T* values = &values_of(rows)[part.begin * depth];
    if (!skips_zeros_) return packed_.fold(this->fold_, {values, part.size(), depth}, range, out);
    panels_.dot_listed({
        .rows = part.size(),
        .cols = range.size(),
        .depth = depth,
        .values = values,
        .offsets = &rows.offsets[part.begin * depth],
        .counts = &rows.counts[part.begin],
        .panels = packed_.start_of(range.begin),
        .panel_width = tile_.panel_width,
        .out = out.data,
        .out_stride = out.stride,
    });
  }

  const simd::TileRoutines<T>& tile_ = simd::routines<simd::TileTable, T>();
  const simd::PanelRoutines<T>& panels_ = simd::routines<simd::PanelTable, T>();
  bool skips_zeros_;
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

  void fill(const KernelRows& rows, Range part, Range range, MatrixView<double> out,
            TileScratch&) const override {
    for (Index i = 0; i < part.size(); ++i) {
      const Stored* row = entries_.row(rows.indices[part.begin + i]);
      for (Index j = 0; j < range.size(); ++j) out(i, j) = row[columns_[range.begin + j]];
    }
  }

 private:
  MatrixView<const Stored> entries_;
  std::vector<Index> columns_;
};

template <class Stored, class T>
std::unique_ptr<KernelColumns> make_folded_columns(const KernelMatrix& matrix) {
  if (matrix.cols() == 1) return std::make_unique<OneColumn<Stored, T>>(matrix);
  return std::make_unique<PackedColumns<Stored, T>>(matrix);
}

}  // namespace

std::unique_ptr<KernelColumns> make_dense_columns(const KernelMatrix& matrix) {
  if (std::holds_alternative<MatrixView<const double>>(matrix.left)) {
    if (matrix.precomputed) return std::make_unique<PrecomputedColumns<double>>(matrix);
    return make_folded_columns<double, double>(matrix);
  }
  if (matrix.precomputed) return std::make_unique<PrecomputedColumns<float>>(matrix);
  if (matrix.float32_products) return make_folded_columns<float, float>(matrix);
  return make_folded_columns<float, double>(matrix);
}

}  // namespace fastml::pairwise
