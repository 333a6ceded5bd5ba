// The training columns, coded once as ranks and shared by all trees. A split search needs only the
// order of the values, so the ranks lose nothing; the two values around a chosen threshold are
// read from the matrix itself, which must outlive the codes.
#pragma once

#include <mutex>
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
};

struct Column {
  Storage storage = Storage::bytes;
  // The codes of a categorical column are the categories' own numbers.
  bool categorical = false;
  // Its categories may be names or ids, so a split must show that its gain is not chance.
  bool is_id = false;
  // The code of NaN, which is the number of other codes.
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

// codes[i] = the code of rows[i], for any storage but sparse.
CodeRange gather_codes(const Column& column, std::span<const Row> rows, bool from_records,
                       Code* codes);

// Any storage but sparse, as one way of reading. A flag gives its bit, which may reverse its codes.
inline CodeSource source_of(const Column& column, bool from_records) {
  static constexpr Code kMasks[] = {UINT8_MAX, UINT16_MAX, UINT32_MAX, 1};
  const auto storage = static_cast<int>(column.storage);
  const auto* first =
      from_records ? column.record_codes : static_cast<const std::uint8_t*>(column.codes);
  return {first + column.flag % 64 / 32 * sizeof(Code),
          from_records ? column.record_bytes : 1 << storage, column.flag % 32, kMasks[storage]};
}

// Coding on demand is for trees that read few of the columns. It makes no flags and no records.
enum class Coding { at_once, on_demand };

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
  bool codes_on_demand() const { return !is_coded_.empty(); }
  // If so, call this before reading more of a column than whether it is categorical.
  void require_codes(const Column& column) const;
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

 private:
  struct Scratch;

  template <class T>
  std::vector<Index> transpose_sparse(CsrView<T> matrix);
  void code_dense(Index column, Scratch& scratch) const;
  void store_dense(Index column, const Code* codes, Buffer<std::uint8_t>& storage) const;
  void list_values(Index column, const Code* codes) const;
  void pack_flags(std::span<const Index> dense_columns);
  void copy_into_records(Index widest_code);

  Index rows_;
  CellReader value_;
  std::function<void(std::span<const Cell>, double*)> read_;
  std::function<void(Index column, double* values)> read_column_;
  // Coding on demand fills these in.
  mutable std::vector<Column> columns_;
  mutable std::vector<Buffer<std::uint8_t>> dense_codes_;
  mutable std::vector<std::vector<double>> values_;
  mutable std::vector<std::once_flag> is_coded_;
  std::vector<std::uint32_t> places_;
  Buffer<std::uint64_t> flag_words_;
  Buffer<std::uint8_t> records_;
  Index words_ = 0, record_bytes_ = 0, max_rows_from_records_ = 0;
  bool has_whole_records_ = false;
  Buffer<Row> sparse_rows_;
  Buffer<Code> sparse_codes_;
};

}  // namespace fastml::tree
