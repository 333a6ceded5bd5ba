#include "tree/data/columns.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/errors.hpp"
#include "base/parallel.hpp"
#include "tree/data/ranker.hpp"
#include "tree/split/routines.hpp"

namespace fastml::tree {
namespace {

// A column of a sparse matrix with at least one value in this many rows gets a code for each row.
constexpr Index kDenseEvery = 8;
constexpr double kOperationsPerCell = 20;
// A list of a column's values then takes at most a byte a row.
constexpr Index kRowsPerListedValue = 8;
constexpr Index kFlagRowBlock = 4096;
constexpr Index kRecordRowBlock = 128;
// The part of an L2 cache that codes can count on.
constexpr Index kCacheBytes = 1 << 19;
// From this many codes on, a second pass in vectors finds their range faster.
constexpr Index kMinVectorRows = 64;

template <class Read>
CodeRange gather(std::span<const Row> rows, Code* codes, const Read& read) {
  const Index count = std::ssize(rows);
  if (count >= kMinVectorRows) {
#pragma GCC unroll 8
    for (Index i = 0; i < count; ++i) codes[i] = read(rows[i]);
    return simd::routines<Routines>().range_of(codes, count);
  }
  CodeRange range{UINT32_MAX, 0};
  for (Index i = 0; i < count; ++i) {
    const Code code = codes[i] = read(rows[i]);
    range = {std::min(range.low, code), std::max(range.high, code)};
  }
  return range;
}

template <class Stored>
CodeRange gather_as(const Column& column, std::span<const Row> rows, bool from_records,
                    Code* codes) {
  if (from_records) {
    return gather(rows, codes, [first = column.record_codes, step = column.record_bytes](Row row) {
      return *reinterpret_cast<const Stored*>(first + row * step);
    });
  }
  const auto* stored = static_cast<const Stored*>(column.codes);
  return gather(rows, codes, [stored](Row row) { return stored[row]; });
}

template <class Stored>
void copy_codes(const Column& column, Range rows, std::uint8_t* first, Index step) {
  const auto* stored = static_cast<const Stored*>(column.codes);
  for (Index i = rows.begin; i < rows.end; ++i)
    *reinterpret_cast<Stored*>(first + i * step) = stored[i];
}

// Returns function(Stored{}), for a column with a code in each row.
template <class Function>
auto with_code_type(Storage storage, const Function& function) {
  if (storage == Storage::bytes) return function(std::uint8_t{});
  return storage == Storage::shorts ? function(std::uint16_t{}) : function(std::uint32_t{});
}

template <class Stored>
Buffer<std::uint8_t> narrowed(const Code* codes, Index count) {
  Buffer<std::uint8_t> bytes(count * sizeof(Stored) + kSourcePadding);
  std::copy_n(codes, count, reinterpret_cast<Stored*>(bytes.data()));
  return bytes;
}

Code category_code(double value, Code categories) {
  if (std::isnan(value)) return categories;
  require(0 <= value && value < categories, "A category's number is out of range.");
  return static_cast<Code>(value);
}

}  // namespace

struct CodedColumns::Scratch {
  Ranker ranker;
  Buffer<Code> codes, all_codes;
};

CodeRange gather_codes(const Column& column, std::span<const Row> rows, bool from_records,
                       Code* codes) {
  if (column.storage != Storage::flag) {
    return with_code_type(column.storage, [&]<class Stored>(Stored) {
      return gather_as<Stored>(column, rows, from_records, codes);
    });
  }
  const auto* words = static_cast<const std::uint64_t*>(column.codes);
  return gather(rows, codes, [words, bit = column.flag % 64, common = column.common](Row row) {
    return static_cast<Code>(words[row] >> bit & 1) ^ common;
  });
}

template <class T>
CodedColumns::CodedColumns(DenseView<T> matrix, std::span<const std::int32_t> cardinalities,
                           std::span<const bool> is_id, Coding coding)
    : rows_(matrix.rows),
      coding_(coding),
      value_(cell_reader(matrix)),
      read_([matrix](std::span<const Cell> cells, double* values) {
        for (const Cell cell : cells) *values++ = matrix(cell.row, cell.column);
      }),
      read_rows_([matrix](Index j, std::span<const Row> rows, double* values) {
        for (const Row row : rows) *values++ = matrix(row, j);
      }),
      columns_(matrix.cols) {
  std::vector<Index> coded;
  for (Index j = 0; j < matrix.cols; ++j) {
    Column& column = columns_[j];
    column.storage = Storage::uncoded;
    column.source = static_cast<std::int32_t>(j);
    column.categorical = !cardinalities.empty() && cardinalities[j] > 0;
    column.missing = static_cast<Code>(column.categorical ? cardinalities[j] : rows_);
    column.is_id = column.categorical && !is_id.empty() && is_id[j];
    if (column.categorical || coding == Coding::all_columns) coded.push_back(j);
  }
  if (coded.empty()) return;
  dense_codes_.resize(matrix.cols);
  values_.resize(matrix.cols);
  {
    const int threads = threads_for(kOperationsPerCell * rows_ * coded.size());
    PerWorker<Scratch> scratch(threads);
    parallel_for(std::ssize(coded), threads,
                 [&](Index at, int worker) { code_dense(matrix, coded[at], scratch[worker]); });
  }
  if (has_uncoded_columns()) return;
  pack_flags(coded);
  // Both copies of a code together take no more room than the value.
  copy_into_records(sizeof(T) / 2);
}

// Makes an entry for each column with a value, and a last one for any others. Returns where each
// entry's rows start in sparse_rows_. sparse_codes_ tells, for now, where a row stores the value.
template <class T>
std::vector<Index> CodedColumns::transpose_sparse(CsrView<T> matrix) {
  const auto for_each_non_zero = [&](const auto& visit) {
    for (Index i = 0; i < rows_; ++i) {
      if (i % 1024 == 0) check_cancelled();
      const SparseRow<T> row = matrix.row(i);
      for (Index k = 0; k < row.size; ++k) {
        if (row.values[k] != 0) visit(i, row.columns[k], k);
      }
    }
  };
  places_.resize(matrix.cols);
  for_each_non_zero([&](Index, Index j, Index) { ++places_[j]; });
  const Index filled = matrix.cols - std::ranges::count(places_, 0u);
  columns_.resize(std::min(filled + 1, matrix.cols));
  // While the rows are listed, starts[entry + 1] moves from the entry's start to its end.
  std::vector<Index> starts(columns_.size() + 2);
  for (Index j = 0, next = 0; j < matrix.cols; ++j) {
    const Index entry = places_[j] > 0 ? next++ : filled;
    columns_[entry].source = static_cast<std::int32_t>(j);
    starts[entry + 2] = std::exchange(places_[j], entry);
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  sparse_rows_ = Buffer<Row>(starts.back());
  sparse_codes_ = Buffer<Code>(starts.back());
  for_each_non_zero([&](Index i, Index j, Index k) {
    const Index at = starts[places_[j] + 1]++;
    sparse_rows_[at] = static_cast<Row>(i);
    sparse_codes_[at] = static_cast<Code>(k);
  });
  return starts;
}

template <class T>
CodedColumns::CodedColumns(CsrView<T> matrix)
    : rows_(matrix.rows),
      value_(cell_reader(matrix)),
      read_([matrix](std::span<const Cell> cells, double* values) {
        for (const Cell cell : cells) *values++ = cell_of(matrix.row(cell.row), cell.column);
      }),
      read_rows_([matrix](Index j, std::span<const Row> rows, double* values) {
        for (const Row row : rows) *values++ = cell_of(matrix.row(row), j);
      }) {
  const std::vector<Index> starts = transpose_sparse(matrix);
  const Index entries = std::ssize(columns_);
  std::vector<Index> dense_columns;
  for (Index j = 0; j < entries; ++j) {
    if ((starts[j + 1] - starts[j]) * kDenseEvery >= rows_) dense_columns.push_back(j);
  }
  dense_codes_.resize(dense_columns.size());

  const int threads = threads_for(kOperationsPerCell * (starts.back() + entries));
  PerWorker<Scratch> scratch(threads);
  const auto code_column = [&](Index j, Scratch& own) {
    const Index start = starts[j], stored = starts[j + 1] - start;
    own.codes.ensure(rows_ + 1);
    double* own_values = own.ranker.room(stored + 1);
    for (Index k = 0; k < stored; ++k) {
      own_values[k] = matrix.row(sparse_rows_[start + k]).values[sparse_codes_[start + k]];
    }
    own_values[stored] = 0;
    const Code distinct = own.ranker.rank(stored + 1, own.codes.data());
    std::copy_n(own.codes.data(), stored, sparse_codes_.data() + start);
    columns_[j] = {.storage = Storage::sparse,
                   .missing = distinct,
                   .common = own.codes[stored],
                   .source = columns_[j].source,
                   .stored = static_cast<std::uint32_t>(stored),
                   .stored_rows = sparse_rows_.data() + start,
                   .codes = sparse_codes_.data() + start};
    if (stored * kDenseEvery < rows_) return;
    own.all_codes.ensure(rows_);
    std::fill_n(own.all_codes.data(), rows_, columns_[j].common);
    for (Index k = 0; k < stored; ++k) own.all_codes[sparse_rows_[start + k]] = own.codes[k];
    const Index slot = std::ranges::lower_bound(dense_columns, j) - dense_columns.begin();
    store_dense(j, own.all_codes.data(), dense_codes_[slot]);
  };
  parallel_blocks(entries, ceil_div(entries, kMaxSumParts), threads, [&](Range range, int worker) {
    for (Index j = range.begin; j < range.end; ++j) code_column(j, scratch[worker]);
  });
  pack_flags(dense_columns);
  copy_into_records(1);
}

template <class T>
void CodedColumns::code_dense(DenseView<T> matrix, Index j, Scratch& scratch) {
  Column& column = columns_[j];
  scratch.codes.ensure(rows_);
  Code* codes = scratch.codes.data();
  double* values = scratch.ranker.room(rows_);
  for (Index i = 0; i < rows_; ++i) values[i] = matrix(i, j);
  if (column.categorical) {
    for (Index i = 0; i < rows_; ++i) codes[i] = category_code(values[i], column.missing);
  } else {
    column.missing = scratch.ranker.rank(rows_, codes);
    list_values(j, codes);
  }
  store_dense(j, codes, dense_codes_[j]);
}

void CodedColumns::store_dense(Index j, const Code* codes, Buffer<std::uint8_t>& storage) {
  Column& column = columns_[j];
  const Code highest =
      std::reduce(codes, codes + rows_, Code{0}, [](Code a, Code b) { return std::max(a, b); });
  if (highest > UINT16_MAX) {
    column.storage = Storage::ints;
    storage = narrowed<std::uint32_t>(codes, rows_);
  } else if (highest > UINT8_MAX) {
    column.storage = Storage::shorts;
    storage = narrowed<std::uint16_t>(codes, rows_);
  } else {
    const bool two_values = highest == 1 && column.missing == 2 && !column.categorical;
    column.storage = two_values ? Storage::flag : Storage::bytes;
    if (two_values) column.common = 2 * std::count(codes, codes + rows_, Code{1}) > rows_;
    storage = narrowed<std::uint8_t>(codes, rows_);
  }
  column.codes = column.record_codes = storage.data();
  column.record_bytes = 1 << static_cast<int>(column.storage);
}

void CodedColumns::list_values(Index j, const Code* codes) {
  Column& column = columns_[j];
  if (column.missing * kRowsPerListedValue > rows_) return;
  std::vector<double>& values = values_[j];
  values.assign(column.missing + 1, NAN);
  for (Index i = 0, unknown = column.missing; unknown > 0; ++i) {
    if (codes[i] == column.missing || !std::isnan(values[codes[i]])) continue;
    values[codes[i]] = value_(i, j);
    --unknown;
  }
  column.values = values.data();
}

// Moves the flags from a byte each, where store_dense left them, into shared words.
void CodedColumns::pack_flags(std::span<const Index> dense_columns) {
  std::vector<Index> slots;
  for (Index slot = 0; slot < std::ssize(dense_columns); ++slot) {
    if (columns_[dense_columns[slot]].storage == Storage::flag) slots.push_back(slot);
  }
  const Index flags = std::ssize(slots);
  if (flags == 0) return;
  words_ = ceil_div(flags, 64);
  flag_words_ = Buffer<std::uint64_t>(words_ * rows_);
  parallel_blocks(rows_, kFlagRowBlock, threads_for(1.0 * rows_ * flags), [&](Range range, int) {
    for (Index flag = 0; flag < flags; ++flag) {
      std::uint64_t* words = flag_words_.data() + flag / 64 * rows_;
      const std::uint8_t* codes = dense_codes_[slots[flag]].data();
      const std::uint64_t common = columns_[dense_columns[slots[flag]]].common;
      if (flag % 64 == 0) std::fill(words + range.begin, words + range.end, 0);
      for (Index i = range.begin; i < range.end; ++i) words[i] |= (codes[i] ^ common) << flag % 64;
    }
  });
  for (Index flag = 0; flag < flags; ++flag) {
    Column& column = columns_[dense_columns[slots[flag]]];
    column.flag = static_cast<std::uint32_t>(flag);
    column.codes = flag_words_.data() + flag / 64 * rows_;
    dense_codes_[slots[flag]] = {};
  }
}

void CodedColumns::copy_into_records(Index widest_code) {
  for (Column& column : columns_) {
    column.record_codes = static_cast<const std::uint8_t*>(column.codes);
    column.record_bytes = 1 << static_cast<int>(column.storage);
  }
  // Wider codes come first, which aligns them all.
  std::vector<std::pair<Column*, Index>> fields;
  Index bytes = 0;
  bool whole = true;
  for (const Storage storage : {Storage::ints, Storage::shorts, Storage::bytes}) {
    const Index size = with_code_type(storage, [](auto code) { return sizeof code; });
    for (Column& column : columns_) {
      whole &= column.storage != storage || size <= widest_code;
      if (column.storage != storage || size > widest_code) continue;
      fields.emplace_back(&column, bytes);
      bytes += size;
    }
  }
  if (fields.size() < 2 || bytes * rows_ <= 2 * kCacheBytes) return;
  constexpr Index kLine = kCacheLine;
  bytes = round_up(bytes, sizeof(Code));
  // Rows an even number of lines apart would crowd into few of the cache's sets.
  if (bytes % (2 * kLine) == 0) bytes += sizeof(Code);
  record_bytes_ = bytes;
  has_whole_records_ = whole;
  max_rows_from_records_ = kCacheBytes / std::max(bytes, kLine);
  records_ = Buffer<std::uint8_t>(bytes * rows_ + kSourcePadding);
  for (const auto& [column, offset] : fields) {
    column->record_codes = records_.data() + offset;
    column->record_bytes = bytes;
  }
  parallel_blocks(rows_, kRecordRowBlock, threads_for(1.0 * rows_ * bytes), [&](Range range, int) {
    for (const auto& field : fields) {
      with_code_type(field.first->storage, [&]<class Stored>(Stored) {
        copy_codes<Stored>(*field.first, range, records_.data() + field.second, bytes);
      });
    }
  });
}

template CodedColumns::CodedColumns(DenseView<float>, std::span<const std::int32_t>,
                                    std::span<const bool>, Coding);
template CodedColumns::CodedColumns(DenseView<double>, std::span<const std::int32_t>,
                                    std::span<const bool>, Coding);
template CodedColumns::CodedColumns(CsrView<float>);
template CodedColumns::CodedColumns(CsrView<double>);

}  // namespace fastml::tree
