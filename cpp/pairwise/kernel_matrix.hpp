// The matrix link(fold(left row, right row)), which is never stored but read a tile at a time.
//
// The bits of an entry depend on its two rows and on the left matrix as a whole, never on the tile
// that it is read in. So an entry may be cached or computed again, on any thread.
#pragma once

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "pairwise/link.hpp"
#include "pairwise/scan.hpp"

namespace fastml::pairwise {

using AnyRows = std::variant<MatrixView<const float>, MatrixView<const double>, CsrView<double>>;

struct KernelMatrix {
  AnyRows left;
  AnyRows right;  // of the same kind and width
  Fold fold = Fold::dot;
  Link link;
  // Whether dense float rows are folded as they are. All other arithmetic is in double.
  bool single_precision = false;
  // Whether `left`, dense, holds the entries themselves.
  bool precomputed = false;

  Index rows() const;
  Index cols() const;
  // About how many operations an entry takes.
  double entry_cost() const;
};

// Working memory of one thread.
struct TileScratch {
  Buffer<double> values;
  Buffer<double> wide_rows;
  Buffer<float> narrow_rows;
  Buffer<float> narrow_values;
};

// Some columns of a KernelMatrix, laid out for reading.
class KernelColumns {
 public:
  virtual ~KernelColumns() = default;

  // From now on, column j is right row columns[j].
  virtual void select(std::span<const Index> columns) = 0;

  // The entries of at most kQueryBlock rows, in `scratch`. `range` is one of the blocks of
  // kReferenceBlock that cover the columns. Threads may read at the same time.
  MatrixView<double> read(std::span<const Index> rows, Range range, TileScratch& scratch) const;
  // The same, written to `out`.
  virtual void fill(std::span<const Index> rows, Range range, MatrixView<double> out,
                    TileScratch& scratch) const = 0;
};

// The indices in `range`, to select or read consecutive rows.
std::vector<Index> consecutive(Range range);

// `matrix` must outlive the result.
std::unique_ptr<KernelColumns> make_columns(const KernelMatrix& matrix);

// Writes out the whole matrix.
template <class T>
void write_matrix(const KernelMatrix& matrix, MatrixView<T> out);

}  // namespace fastml::pairwise
