// The training columns, coded once as ranks and shared by all trees. A split search needs only the
// order of the values, so the ranks lose nothing; the two values around a chosen threshold are
// read from the matrix itself, which must outlive the codes.
#pragma once

#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "tree/data/cells.hpp"
#include "tree/data/types.hpp"
#include "tree/split/lanes.hpp"

namespace fastml::tree {

// The first four take 1, 2, 4 and 8 bytes a row.
enum class Storage : std::uint8_t {
  bytes,
  shorts,
  ints,
  // Two values: one bit of a 64-bit word per row, set for the rarer value.
  flag,
  // Only the rows that are not zero, ascending, with their codes.
  sparse,
  // No codes. Each node that draws the column ranks the values of its own rows.
  uncoded,
};

struct Column {
  Storage storage = Storage::bytes;
  // The codes of a categorical column are the categories' own numbers.
  bool categorical = false;
  // Its categories may be names or ids, so a split must show that its gain is not chance.
  bool is_id = false;
  // The code of NaN, which is the number of other codes or, if uncoded, of rows.
  Code missing = 0;
  // The code of the rows that a flag or a sparse column does not mark.
  Code common = 0;
  // The column of the matrix.
  std::int32_t source = 0;
  // Which flag this is: bit `flag % 64` of word `flag / 64`.
  std::uint32_t flag = 0;
  std::uint32_t stored = 0;
  const Row* stored_rows = nullptr;
  const void* codes = nullptr;
  // Where small nodes read the same codes: in a copy laid out by rows, which start `record_bytes`
  // apart, or in `codes` itself if the column has no such copy.
  const std::uint8_t* record_codes = nullptr;
  Index record_bytes = 0;
  // The value of each code, if those are few beside the rows.
  const double* values = nullptr;

  bool is_empty() const { return storage == Storage::sparse && stored == 0; }
};

// Columns by their number. Several may share an entry, as a sparse matrix's empty columns do.
struct ColumnList {
  std::span<const Column> entries;
  // Each column's entry. Empty if the entries are the columns.
  std::span<const std::uint32_t> places;

  Index size() const { return places.empty() ? std::ssize(entries) : std::ssize(places); }
  Index place(Index column) const { return places.empty() ? column : places[column]; }
  const Column& operator[](Index column) const { return entries[place(column)]; }
};

struct Cell {
  Row row;
  std::int32_t column;
};

// codes[i] = the code of rows[i], for a column with a code in each row.
CodeRange gather_codes(const Column& column, std::span<const Row> rows, bool from_records,
                       Code* codes);

// Those columns, as one way of reading. A flag gives its bit, which may reverse its codes.
inline CodeSource source_of(const Column& column, bool from_records) {
  static constexpr Code kMasks[] = {UINT8_MAX, UINT16_MAX, UINT32_MAX, 1};
  const auto storage = static_cast<int>(column.storage);
  const auto* first =
      from_records ? column.record_codes : static_cast<const std::uint8_t*>(column.codes);
  return {first + column.flag % 64 / 32 * sizeof(Code),
          from_records ? column.record_bytes : 1 << storage, column.flag % 32, kMasks[storage]};
}

// Trees that read fewer cells than the matrix has are better off with numeric columns uncoded.
enum class Coding { all_columns, categories };

class CodedColumns {
 public:
  // `cardinalities` is empty, or holds each column's number of categories, 0 if it is numeric.
  // `is_id` is empty, or holds each column's Column::is_id.
  template <class T>
  CodedColumns(DenseView<T> matrix, std::span<const std::int32_t> cardinalities,
               std::span<const bool> is_id, Coding coding);
  template <class T>
  explicit CodedColumns(CsrView<T> matrix);

  Index rows() const { return rows_; }
  ColumnList columns() const { return {columns_, places_}; }
  bool has_uncoded_columns() const { return coding_ != Coding::all_columns; }
  // A node of at most this many rows should read the records: it touches a cache line for each
  // cell of a column, but the records of its rows stay in cache for all its descendants.
  Index max_rows_from_records() const { return max_rows_from_records_; }
  // Whether there are records, and they hold every column that is neither a flag nor sparse.
  bool has_whole_records() const { return has_whole_records_; }
  MatrixView<const std::uint8_t> records() const { return {records_.data(), rows_, record_bytes_}; }
  MatrixView<const std::uint64_t> flag_words() const { return {flag_words_.data(), words_, rows_}; }
  double value(Row row, const Column& column) const { return value_(row, column.source); }
  // values[i] = the value of cells[i], with the cache misses overlapping.
  void read(std::span<const Cell> cells, double* values) const { read_(cells, values); }
  // Likewise for some rows of one column of a dense matrix.
  void read(const Column& column, std::span<const Row> rows, double* values) const {
    read_rows_(column.source, rows, values);
  }

 private:
  struct Scratch;

  template <class T>
  std::vector<Index> transpose_sparse(CsrView<T> matrix);
  template <class T>
  void code_dense(DenseView<T> matrix, Index column, Scratch& scratch);
  void store_dense(Index column, const Code* codes, Buffer<std::uint8_t>& storage);
  void list_values(Index column, const Code* codes);
  void pack_flags(std::span<const Index> dense_columns);
  void copy_into_records(Index widest_code);

  Index rows_;
  Coding coding_ = Coding::all_columns;
  CellReader value_;
  std::function<void(std::span<const Cell>, double*)> read_;
  std::function<void(Index column, std::span<const Row>, double*)> read_rows_;
  std::vector<Column> columns_;
  std::vector<Buffer<std::uint8_t>> dense_codes_;
  std::vector<std::vector<double>> values_;
  std::vector<std::uint32_t> places_;
  Buffer<std::uint64_t> flag_words_;
  Buffer<std::uint8_t> records_;
  Index words_ = 0, record_bytes_ = 0, max_rows_from_records_ = 0;
  bool has_whole_records_ = false;
  Buffer<Row> sparse_rows_;
  Buffer<Code> sparse_codes_;
};

}  // namespace fastml::tree
