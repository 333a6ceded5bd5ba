// The training columns, coded once as ranks and shared by all trees. A split search needs only the
// order of the values, so the ranks lose nothing; the two values around a chosen threshold are
// read from the matrix itself, which must outlive the codes.
#pragma once

#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "tree/cells.hpp"
#include "tree/types.hpp"

namespace fastml::tree {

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
  // If not null: the same codes in a copy laid out by rows, which start `record_bytes` apart.
  const std::uint8_t* record_codes = nullptr;
  Index record_bytes = 0;
};

// codes[i] = the code of rows[i], for any storage but sparse.
CodeRange gather_codes(const Column& column, std::span<const Row> rows, bool from_records,
                       Code* codes);

class CodedColumns {
 public:
  // `cardinalities` is empty, or holds each column's number of categories, 0 if it is numeric.
  template <class T>
  CodedColumns(MatrixView<const T> matrix, std::span<const std::int32_t> cardinalities);
  template <class T>
  explicit CodedColumns(CsrView<T> matrix);

  Index rows() const { return rows_; }
  std::span<const Column> columns() const { return columns_; }
  // A node of at most this many rows should read the records: it touches a cache line for each
  // cell of a column, but the records of its rows stay in cache for all its descendants.
  Index max_rows_from_records() const { return max_rows_from_records_; }
  double value(Row row, const Column& column) const { return value_(row, column.source); }

 private:
  void store_dense(Index column, const Code* codes, Buffer<std::uint8_t>& storage);
  void pack_flags(std::span<const Index> dense_columns);
  void copy_into_records(Index widest_code);

  Index rows_;
  CellReader value_;
  std::vector<Column> columns_;
  std::vector<Buffer<std::uint8_t>> dense_codes_;
  Buffer<std::uint64_t> flag_words_;
  Buffer<std::uint8_t> records_;
  Index max_rows_from_records_ = 0;
  Buffer<Row> sparse_rows_;
  Buffer<Code> sparse_codes_;
};

}  // namespace fastml::tree
