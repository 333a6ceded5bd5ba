// What a tree is grown from, and the rules for growing it.
#pragma once

#include <span>

#include "tree/data/columns.hpp"

namespace fastml::tree {

enum class Impurity { gini, entropy, squared_error, poisson, absolute_error };

// One row of `outputs` labels or values per training row.
struct Targets {
  Index outputs = 1;
  // The numbers in a node's value: the classes of all outputs, or one per regression output.
  Index width = 1;
  // Classes are numbered through all outputs, from 0 to width - 1. Null for regression.
  const std::int32_t* labels = nullptr;
  const double* values = nullptr;
};

// How a node brings its rows into the order of a column. Tests force each in turn.
enum class Strategy { automatic, buckets, small_sort, radix_sort };

struct Rules {
  Impurity impurity = Impurity::gini;
  Strategy strategy = Strategy::automatic;
  bool random_thresholds = false;
  Index max_depth = INT64_MAX;
  Index min_rows_to_split = 2;
  Index min_leaf_rows = 1;
  double min_leaf_weight_share = 0;
  Index max_columns = INT64_MAX;
  // 0 for no limit. With a limit, the split of greatest gain is made first.
  Index max_leaves = 0;
  double min_impurity_decrease = 0;
  double pruning_alpha = 0;
  // Empty, or per column 1, -1 or 0: the prediction must rise with it, fall, or is free.
  std::span<const std::int8_t> monotonic;
  // Whether leaves keep their targets, for quantiles.
  bool keep_targets = false;
};

// The data of one tree. Rows of weight 0 take no part.
struct Sample {
  const CodedColumns* coded;
  ColumnList columns;
  Targets targets;
  const double* weights;
  bool has_sparse_columns;
  bool has_categories;
  // One for each row if there are two classes with whole weights, and null otherwise.
  const RowTag* tags = nullptr;
  // For an excerpt: the number that each of its rows has in the matrix.
  const Row* origins = nullptr;

  Row origin(Row row) const { return origins ? origins[row] : row; }
  double value(Row row, const Column& column) const { return coded->value(origin(row), column); }
  // Whether a node of this many rows reads its codes from the records.
  bool reads_records(Index rows) const { return origins || rows <= coded->max_rows_from_records(); }
};

}  // namespace fastml::tree
