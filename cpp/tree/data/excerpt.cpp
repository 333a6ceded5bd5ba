#include "tree/data/excerpt.hpp"

#include <algorithm>
#include <numeric>

namespace fastml::tree {
namespace {

// The copy must leave room in an L2 cache for the search's own arrays.
constexpr Index kMaxBytes = 1 << 20;
// Wider rows fill their cache lines where they are.
constexpr Index kMaxRowBytes = 2 * kCacheLine;
// Smaller or shallower subtrees read their rows too seldom.
constexpr Index kMinRows = 64;
constexpr Index kMinLevels = 4;

// Returns the start of `storage`, which then holds `width` items from each row and `spare` more.
template <class T>
const T* copy_rows(const T* from, Index width, std::span<const Row> rows, Buffer<T>& storage,
                   Index spare = 0) {
  storage.ensure(std::ssize(rows) * width + spare);
  T* to = storage.data();
  if (width == 1) {
    for (const Row row : rows) *to++ = from[row];
  } else {
    for (const Row row : rows) to = std::copy_n(from + row * width, width, to);
  }
  return storage.data();
}

}  // namespace

bool Excerpt::pays(const Sample& sample, const Rules& rules, Index rows, Index depth) {
  const CodedColumns& coded = *sample.coded;
  if (sample.origins || sample.has_sparse_columns || !coded.has_whole_records()) return false;
  if (rows < kMinRows || rules.max_depth - depth < kMinLevels) return false;
  const Index row_bytes = coded.records().cols +
                          sizeof(double) * (coded.flag_words().rows + sample.targets.outputs + 1);
  return row_bytes <= kMaxRowBytes && rows * row_bytes <= kMaxBytes;
}

Sample Excerpt::copy(const Sample& sample, std::span<Row> rows) {
  const Index count = std::ssize(rows);
  origins_.assign(rows.begin(), rows.end());
  std::iota(rows.begin(), rows.end(), 0);

  const auto records = sample.coded->records();
  copy_rows(records.data, records.cols, origins_, records_, kSourcePadding);
  const auto words = sample.coded->flag_words();
  flag_words_.ensure(words.rows * count);
  for (Index word = 0; word < words.rows; ++word) {
    for (Index i = 0; i < count; ++i) flag_words_[word * count + i] = words(word, origins_[i]);
  }
  columns_.assign(sample.columns.entries.begin(), sample.columns.entries.end());
  for (Column& column : columns_) {
    if (column.storage == Storage::flag) {
      column.codes = flag_words_.data() + column.flag / 64 * count;
      column.record_codes = static_cast<const std::uint8_t*>(column.codes);
    } else {
      column.record_codes = records_.data() + (column.record_codes - records.data);
    }
  }

  Sample result = sample;
  result.origins = origins_.data();
  result.columns.entries = columns_;
  result.weights = copy_rows(sample.weights, 1, origins_, weights_);
  if (sample.tags) result.tags = copy_rows(sample.tags, 1, origins_, tags_);
  Targets& targets = result.targets;
  if (targets.labels) {
    targets.labels = copy_rows(targets.labels, targets.outputs, origins_, labels_);
  } else {
    targets.values = copy_rows(targets.values, targets.outputs, origins_, values_);
  }
  return result;
}

void Excerpt::restore(std::span<Row> rows) const {
  for (Row& row : rows) row = origins_[row];
}

}  // namespace fastml::tree
