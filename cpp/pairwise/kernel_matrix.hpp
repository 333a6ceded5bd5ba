// The matrix link(fold(left row, right row)), which is never stored but read a tile at a time.
//
// The bits of an entry depend on its two rows and on the left matrix as a whole, never on the tile
// that it is read in. So an entry may be cached or computed again, on any thread.
//
// fold   Reduces two rows to a number: their dot product, or a distance.
// link   The function applied to that number, such as exp(-gamma v) for the RBF kernel.
// tile   A block of entries that is computed at once, in registers.
// panel  A few rows stored column by column, so that one vector load reads a cell of each.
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
  AnyRows right;           // of the same kind and width
  bool symmetric = false;  // whether they are the same rows
  Fold fold = Fold::dot;
  Link link;
  // Whether dense float rows are folded as they are. All other arithmetic is in double.
  bool float32_products = false;
  // Whether `left`, dense, holds the entries themselves.
  bool precomputed = false;

  // Set by survey(). Squared distances of wide dense rows come from the dot products of the rows
  // less this point; otherwise it is empty.
  std::vector<double> centre;
  // Set by survey(): about what share of the dense values that enter dot products is not zero.
  double density = 1;

  // Looks at a few left rows, to choose how to compute. Call it once, before anything else.
  void survey();

  Index rows() const;
  Index cols() const;
  // Whether dot products of dense rows are faster if they skip zeros.
  bool skips_zeros() const;
  // About how many operations an entry takes.
  double entry_cost() const;
  // A bound, up to rounding, on the size of the entries among these left rows. May be infinite.
  double largest_entry(std::span<const Index> indices) const;
};

// Some rows of a KernelMatrix, laid out by KernelColumns::prepare.
struct KernelRows {
  std::vector<Index> indices;
  bool are_consecutive = false;
  std::vector<double> norms;
  // Dense values, in the type that they are folded in.
  Buffer<double> wide;
  Buffer<float> narrow;
  // If zeros are skipped: where the other values belong in a panel, and how many each row has.
  Buffer<Index> offsets;
  std::vector<Index> counts;
};

// Working memory of one thread.
struct TileScratch {
  Buffer<double> values;
  Buffer<float> narrow_values;
};

// Some columns of a KernelMatrix, laid out for reading.
class KernelColumns {
 public:
  virtual ~KernelColumns() = default;

  // From now on, column j is right row columns[j].
  virtual void select(std::span<const Index> columns) = 0;
  // Lays out left rows, to be read against any columns of the same matrix.
  virtual void prepare(std::span<const Index> indices, KernelRows& rows) const;

  // The entries of a part of `rows`, in `scratch`. `range` is one of the blocks of kReferenceBlock
  // that cover the columns or, unless sparse rows are indexed, the end of one. Threads may read at
  // the same time.
  MatrixView<double> read(const KernelRows& rows, Range part, Range range,
                          TileScratch& scratch) const;
  // The same, written to `out`.
  virtual void fill(const KernelRows& rows, Range part, Range range, MatrixView<double> out,
                    TileScratch& scratch) const = 0;
};

// The indices in `range`, to select or read consecutive rows.
std::vector<Index> consecutive(Range range);

// `matrix` must outlive the result.
std::unique_ptr<KernelColumns> make_columns(const KernelMatrix& matrix);

// One thread's way through a KernelMatrix: down a block of consecutive columns at a time.
class KernelReader {
 public:
  explicit KernelReader(const KernelMatrix& matrix);

  // At most kReferenceBlock of them.
  void select(Range columns);
  // The entries from selected column `first` on, which is a multiple of simd::kPanelMultiple. The
  // result is valid until the next call.
  MatrixView<double> read(Range rows, Index first = 0);

 private:
  std::unique_ptr<KernelColumns> columns_;
  Index width_ = 0;
  KernelRows rows_;
  TileScratch scratch_;
};

// Writes out the whole matrix.
template <class T>
void write_matrix(const KernelMatrix& matrix, MatrixView<T> out);

}  // namespace fastml::pairwise
