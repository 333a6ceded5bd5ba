#include "tree/model/predictor.hpp"

#include <bit>
#include <mutex>
#include <numeric>
#include <optional>

#include "base/errors.hpp"
#include "base/parallel.hpp"
#include "base/transpose.hpp"
#include "tree/model/small_trees.hpp"
#include "tree/model/sparse_walk.hpp"
#include "tree/model/unfold.hpp"

namespace fastml::tree {
namespace {

// Dropping the finished walks costs about as much as a step, so it is not done after each.
constexpr int kMaxRoundsPerCheck = 3;
// A block of rows stays in the L2 cache while all trees pass over it. Each tree is fetched from
// memory once per block.
constexpr Index kBlockBytes = 1 << 19;
constexpr Index kMaxBlock = 4096;
constexpr Index kMinBlock = 64;
// Sparse rows with a value in at least one of this many cells are made dense, a block at a time.
constexpr Index kDenseEvery = 16;
constexpr double kOperationsPerWalk = 40;
// Working out a block's keys in advance pays if a row has at most this many cells for each tree.
constexpr Index kKeysPerWalk = 16;
constexpr std::int32_t kSkipped = -1;
constexpr Index kTreesPerDrop = 3;
// Per tree: far more than rounding can add to a sum of shares.
constexpr double kLeadSlack = 1e-6;

constexpr std::uint32_t kSetKey = 0, kLowestKey = 1;
// It stands for every value that is not one of the categories below it.
constexpr std::uint32_t kOtherCategory = 63;

// Both zeros have the same key, and NaN has one beyond an infinity's.
template <class T>
std::uint32_t key_of(T value) {
  const auto bits = std::bit_cast<std::int32_t>(static_cast<float>(value));
  const std::int32_t sign = bits >> 31;
  return kZeroKey + (((bits & INT32_MAX) ^ sign) - sign);
}

template <class T>
std::uint32_t category_of(T value) {
  const T low = (value >= 0) & (value < kOtherCategory) ? value : kOtherCategory;
  const int category = static_cast<int>(low);
  return category == low ? category : kOtherCategory;
}

// The largest value less the second largest.
double lead(const double* values, Index count) {
  double first = 0, second = 0;
  for (Index k = 0; k < count; ++k) {
    second = std::max(second, std::min(first, values[k]));
    first = std::max(first, values[k]);
  }
  return first - second;
}

// The cells of a block of rows, as a dense matrix.
template <class T>
class DenseBlock {
 public:
  explicit DenseBlock(bool by_rows) : by_rows_(by_rows) {}

  DenseView<T> load(DenseView<T> rows) {
    if (!by_rows_ || rows.column_step == 1) return rows;
    cells_.resize(rows.rows * rows.cols);
    transpose<T>({rows.data, rows.cols, rows.rows, rows.column_step},
                 {cells_.data(), rows.rows, rows.cols});
    return {cells_.data(), rows.rows, rows.cols, rows.cols, 1};
  }

  DenseView<T> load(CsrView<T> rows) {
    for (Index i = 0; i < loaded_.rows; ++i) {
      const SparseRow<T> row = loaded_.row(i);
      for (Index k = 0; k < row.size; ++k) cells_[i * rows.cols + row.columns[k]] = 0;
    }
    if (std::ssize(cells_) < rows.rows * rows.cols) cells_.resize(rows.rows * rows.cols);
    for (Index i = 0; i < rows.rows; ++i) {
      const SparseRow<T> row = rows.row(i);
      for (Index k = 0; k < row.size; ++k) cells_[i * rows.cols + row.columns[k]] = row.values[k];
    }
    loaded_ = rows;
    return {cells_.data(), rows.rows, rows.cols, rows.cols, 1};
  }

 private:
  bool by_rows_;
  std::vector<T> cells_;
  CsrView<T> loaded_;
};

// Whether these trees take more steps than the rows could afford to search for.
template <class T>
bool repays_index(std::span<const TreeView> trees, CsrView<T> rows) {
  // In indexed non-zeros: the cost of a search, and that of clearing the index of a column.
  constexpr double kSearchCost = 12, kColumnCost = 0.25;
  // Larger trees are not worth measuring.
  constexpr Index kMaxMeasuredSplits = 255;
  double left = rows.stored() + kColumnCost * rows.cols;
  for (const TreeView& tree : trees) {
    const Index depth = tree.splits() > kMaxMeasuredSplits
                            ? tree.splits()
                            : std::ranges::max(number_nodes(tree).leaf_depths);
    left -= kSearchCost * rows.rows * std::max<Index>(depth, 1);
    if (left < 0) return true;
  }
  return false;
}

template <class T, class Consume>
void for_each_sparse_tile(std::span<const TreeView> trees, CsrView<T> rows,
                          MatrixView<const std::uint8_t> skipped, int threads,
                          const Consume& consume) {
  constexpr Index kRows = SparseWalk<T>::kRows;
  PerWorker<SparseWalk<T>> walks(threads, repays_index(trees, rows));
  parallel_blocks(rows.rows, kRows, threads, [&](Range range, int worker) {
    walks[worker].load(rows.row_range(range));
    Index tile[kRows];
    std::iota(tile, tile + kRows, range.begin);
    for (Index t = 0; t < std::ssize(trees); ++t) {
      if (t % kRows == kRows - 1) check_cancelled();
      std::int32_t leaves[kRows];
      std::uint64_t walking = 0;
      for (Index i = 0; i < range.size(); ++i) {
        leaves[i] = kSkipped;
        walking |= std::uint64_t{skipped.rows == 0 || !has_bit(skipped.row(t), tile[i])} << i;
      }
      walks[worker].find_leaves(trees[t], walking, leaves);
      consume(t, std::span<const Index>(tile, range.size()), leaves);
    }
  });
}

}  // namespace

struct Predictor::Shortcut {
  // Fewer rows are walked sooner than a whole block is scanned.
  static constexpr Index kMinRows = 16;

  std::once_flag once;
  std::optional<SmallTrees> trees;
};

Predictor::Predictor(std::vector<TreeView> trees, Index features, Summation summation)
    : trees_(std::move(trees)),
      features_(features),
      summation_(std::move(summation)),
      column_bits_(std::bit_width<std::uint64_t>(features - 1)),
      starts_{0} {
  std::uint64_t most_splits = 1;
  bool has_categories = false;
  for (const TreeView& tree : trees_) {
    starts_.push_back(starts_.back() + 2 * tree.splits() + 1);
    most_splits = std::max<std::uint64_t>(most_splits, tree.splits());
    has_categories |= !tree.categories.empty();
  }
  require(starts_.back() < UINT32_MAX, "A forest may have at most 2^32 nodes. Use fewer trees.");
  rounds_per_check_ = std::min<int>(kMaxRoundsPerCheck, std::bit_width(most_splits));
  if (has_categories) list_set_columns();
  if (SmallTrees::suits(trees_, features)) shortcut_ = std::make_shared<Shortcut>();
  const bool fits = column_bits_ + 1 + std::bit_width(2 * most_splits) <= 32;
  takes_keys_ &= fits && most_splits < UINT32_MAX - kFirstLeafKey;
  fits ? pack<std::uint32_t>() : pack<std::uint64_t>();
}

void Predictor::list_set_columns() {
  left_categories_.resize(starts_.back());
  enum Use : std::uint8_t { kThresholds = 1, kSets = 2 };
  std::vector<std::uint8_t> uses(features_);
  for (const TreeView& tree : trees_) {
    for (Index split = 0; split < tree.splits(); ++split) {
      uses[tree.features[split]] |= tree.listed_categories(split).empty() ? kThresholds : kSets;
    }
    for (const std::uint32_t category : tree.categories) takes_keys_ &= category < kOtherCategory;
  }
  for (std::int32_t column = 0; column < features_; ++column) {
    if (uses[column] & kSets) set_columns_.push_back(column);
    takes_keys_ &= uses[column] != (kThresholds | kSets);
  }
}

template <class Word>
void Predictor::pack() {
  Buffer<Node<Word>> nodes(starts_.back());
  parallel_for(std::ssize(trees_), threads_for(10.0 * starts_.back()), [&](Index t, int) {
    const TreeView& tree = trees_[t];
    for (Index i = 0; i <= 2 * tree.splits(); ++i) {
      Node<Word>& node = nodes[starts_[t] + i];
      const Index split = i > 0 ? tree.children[i - 1] : tree.splits() > 0 ? 0 : ~0;
      if (split < 0) {
        node = {static_cast<std::uint32_t>(std::min<Index>(kFirstLeafKey + ~split, UINT32_MAX)), 0};
        continue;
      }
      const Word distance = static_cast<Word>(2 * split + 1 - i);
      const auto listed = tree.listed_categories(split);
      // A NaN threshold without a set sends every number left, as in TreeView::goes_right.
      const double threshold =
          std::isnan(tree.thresholds[split]) ? INFINITY : tree.thresholds[split];
      node = {listed.empty() ? key_of(threshold) : kSetKey,
              (2 * distance + !tree.missing_left[split]) << column_bits_ | tree.features[split]};
      if (listed.empty()) continue;
      std::uint64_t bits = 0;
      for (const std::uint32_t category : listed) {
        if (category < kOtherCategory) bits |= std::uint64_t{1} << category;
      }
      left_categories_[starts_[t] + i] = tree.missing_left[split] ? ~bits : bits;
    }
  });
  nodes_ = std::move(nodes);
}

// Without a branch, since whole numbers often tie with a threshold half way between two others.
Index Predictor::tree_at(Index place) const {
  Index tree = 0;
  for (Index size = std::ssize(trees_); size > 1; size -= size / 2) {
    tree += size / 2 & -Index{starts_[tree + size / 2] <= place};
  }
  return tree;
}

// Whether a value goes right, by the stored tree: for ties, and for all but categories 0 to 62.
bool Predictor::settle(Index place, std::uint64_t word, double value) const {
  if (word == 0) return false;
  const Index t = tree_at(place);
  const Index left_child = place - starts_[t] + (word >> column_bits_ >> 1);
  return trees_[t].goes_right(left_child / 2, value);
}

template <class T>
void Predictor::write_keys(Block<T>& block, Index rows, Buffer<std::uint32_t>& storage) const {
  const Index columns = features_, second = Index{1} << column_bits_;
  storage.ensure(rows * columns);
  std::uint32_t* keys = storage.data();
  const T* cells = block.cells.data;
  for (Index i = 0; i < rows * columns; ++i) keys[i] = key_of(cells[i]);
  const auto write_categories = [&](const T* row, std::uint32_t* own) {
    for (const Index j : set_columns_) own[j] = kZeroKey + category_of(row[j]);
  };
  for (Index i = 0; i < rows && !set_columns_.empty(); ++i) {
    write_categories(cells + i * columns, keys + i * columns);
  }
  std::int32_t beyond = 0;
  for (Index i = 0; i < rows * columns; ++i) {
    beyond |= (kInfinityKey - kZeroKey) - std::abs(static_cast<std::int32_t>(keys[i] - kZeroKey));
  }
  if (beyond < 0) {
    block.stride = second + columns;
    storage.ensure(rows * block.stride);
    for (Index i = 0; i < rows; ++i) {
      const T* row = cells + i * columns;
      keys = storage.data() + i * block.stride;
      for (Index j = 0; j < columns; ++j) {
        keys[j] = std::isnan(row[j]) ? kLowestKey : key_of(row[j]);
        keys[second + j] = std::isnan(row[j]) ? kInfinityKey : key_of(row[j]);
      }
      write_categories(row, keys);
      write_categories(row, keys + second);
    }
  }
  block.keys = storage.data();
}

template <class T>
void Predictor::walk_keys(const Block<T>& block, Walks& walks, std::int32_t* leaves) const {
  const Node<std::uint32_t>* nodes = std::get<0>(nodes_).data();
  const std::uint32_t column_mask = (1u << column_bits_) - 1;
  Index tree = 0;
  const auto break_tie = [&](Index place, Index row_start) {
    const std::uint32_t word = nodes[place].word;
    if (block.stride > features_) row_start = row_start / block.stride * features_;
    const double value = block.cells.data[row_start + (word & column_mask)];
    if (std::isnan(value)) return static_cast<bool>(word >> column_bits_ & 1);
    // The walks of a tile are mostly in one tree.
    if (place < starts_[tree] || place >= starts_[tree + 1]) tree = tree_at(place);
    const Index left_child = place - starts_[tree] + (word >> column_bits_ >> 1);
    return value > trees_[tree].thresholds[left_child / 2];
  };
  const KeyWalk job{.nodes = reinterpret_cast<const std::uint32_t*>(std::get<0>(nodes_).data()),
                    .left_categories = left_categories_.empty() ? nullptr : left_categories_.data(),
                    .keys = block.keys,
                    .key_mask = block.stride > features_ ? 2 * column_mask + 1 : column_mask,
                    .distance_shift = column_bits_ + 1,
                    // It takes a round to see that a node is a leaf.
                    .rounds_per_check = std::min(rounds_per_check_ + 1, kMaxRoundsPerCheck),
                    .break_tie =
                        [](const void* erased, Index place, Index row_start) {
                          return (*static_cast<decltype(&break_tie)>(erased))(place, row_start);
                        },
                    .context = &break_tie};
  simd::routines<KeyWalkRoutines>().walk(job, walks, leaves);
}

template <class Word, class T>
void Predictor::walk_cells(const Node<Word>* nodes, DenseView<T> cells, Walks& walks,
                           std::int32_t* leaves) const {
  const Word column_mask = (Word{1} << column_bits_) - 1;
  const int distance_shift = column_bits_ + 1;
  const std::uint64_t* sets = left_categories_.empty() ? nullptr : left_categories_.data();
  std::uint32_t ends[kWalks], slots[kWalks];
  std::copy_n(walks.slots, walks.count, slots);
  for (Index count = walks.count; count > 0;) {
    for (int round = 0; round < rounds_per_check_; ++round) {
      for (Index i = 0; i < count; ++i) {
        const std::uint32_t place = walks.places[i];
        const Word word = nodes[place].word;
        const T value = cells.data[walks.row_starts[i] + (word & column_mask) * cells.column_step];
        const std::uint32_t key = key_of(value), threshold = nodes[place].key;
        // Missing values and sets come at random, so they too are handled without a branch.
        const unsigned is_missing = std::isnan(value), missing_right = word >> column_bits_ & 1;
        unsigned right = key > threshold, unsure = key == threshold;
        if (sets) {
          const std::uint32_t category = category_of(value);
          right &= ~(sets[place] >> category);
          unsure |= (threshold == kSetKey) & ~is_missing & (category == kOtherCategory);
        }
        right ^= is_missing & (right ^ missing_right);
        if (unsure) [[unlikely]] {
          right = settle(place, word, value);
        }
        const auto next = static_cast<std::uint32_t>(place + (word >> distance_shift)) + right;
        walks.places[i] = next;
        __builtin_prefetch(nodes + next);
        if (sets) __builtin_prefetch(sets + next);
      }
    }
    Index kept = 0;
    for (Index i = 0; i < count; ++i) {
      const std::uint32_t place = walks.places[i], slot = slots[i];
      walks.row_starts[kept] = walks.row_starts[i];
      ends[slot] = walks.places[kept] = place;
      slots[kept] = slot;
      kept += nodes[place].word != 0;
    }
    count = kept;
  }
  for (const std::uint32_t slot : std::span(walks.slots, walks.count)) {
    const std::uint32_t key = nodes[ends[slot]].key;
    leaves[slot] = static_cast<std::int32_t>(key - kFirstLeafKey);
    if (key < UINT32_MAX) continue;
    const Index t = tree_at(ends[slot]);
    leaves[slot] = ~trees_[t].children[ends[slot] - starts_[t] - 1];
  }
}

// Writes the leaves that some rows of a block reach in some trees, tree after tree.
template <class T>
void Predictor::walk_tile(const Block<T>& block, Range trees, std::span<const Index> rows,
                          std::int32_t* leaves) const {
  const std::uint32_t size = rows.size(), first_row = block.first_row, stride = block.stride;
  Walks walks;
  Index count = 0;
  for (Index t = trees.begin; t < trees.end; ++t, count += size) {
    for (std::uint32_t i = 0, root = starts_[t], slot = count; i < size; ++i) {
      walks.places[count + i] = root;
      walks.row_starts[count + i] = (static_cast<std::uint32_t>(rows[i]) - first_row) * stride;
      walks.slots[count + i] = slot + i;
    }
  }
  walks.count = count;
  if (block.skipped.rows > 0) {
    std::fill_n(leaves, count, kSkipped);
    walks.count = 0;
    for (Index t = trees.begin, slot = 0; t < trees.end; ++t) {
      for (const Index row : rows) {
        walks.places[walks.count] = walks.places[slot];
        walks.row_starts[walks.count] = walks.row_starts[slot];
        walks.slots[walks.count] = static_cast<std::uint32_t>(slot++);
        walks.count += !has_bit(block.skipped.row(t), row);
      }
    }
  }
  if (block.keys) return walk_keys(block, walks, leaves);
  std::visit([&](const auto& nodes) { walk_cells(nodes.data(), block.cells, walks, leaves); },
             nodes_);
}

// Calls consume(tree, rows, leaves), so that each row meets the trees in order. In the second half
// of the trees, a row is dropped once is_done(row, trees left) holds.
template <class Rows, class Consume, class IsDone>
void Predictor::for_each_tile(Rows rows, MatrixView<const std::uint8_t> skipped,
                              const Consume& consume, const IsDone& is_done) const {
  using T = typename Rows::Value;
  const Index trees = std::ssize(trees_);
  const int threads = threads_for(kOperationsPerWalk * rows.rows * trees);
  if constexpr (std::is_same_v<Rows, CsrView<T>>) {
    if (rows.stored() * kDenseEvery < rows.rows * rows.cols) {
      return for_each_sparse_tile(trees_, rows, skipped, threads, consume);
    }
  }
  const bool worth_keys = takes_keys_ && rows.cols <= kKeysPerWalk * trees;
  const Index row_bytes = rows.cols * (worth_keys ? sizeof(std::int32_t) : sizeof(T));
  // A walk touches few cells of a wide row, so a block may have many, if 32 bits can index them.
  const Index fewest = std::min<Index>(kMinBlock, INT32_MAX / rows.cols);
  const Index most = std::clamp(kBlockBytes / row_bytes, fewest, kMaxBlock);
  const Index block_count = round_up(std::max<Index>(1, ceil_div(rows.rows, most)), threads);

  struct Scratch {
    explicit Scratch(bool by_rows) : cells(by_rows) {}

    DenseBlock<T> cells;
    Buffer<std::uint32_t> keys;
    std::vector<Index> open_rows;
  };
  PerWorker<Scratch> scratch(threads, worth_keys);
  const Index block_size = std::max<Index>(1, ceil_div(rows.rows, block_count));
  parallel_blocks(rows.rows, block_size, threads, [&](Range range, int worker) {
    auto& [cells, keys, open_rows] = scratch[worker];
    const DenseView<T> own = cells.load(rows.row_range(range));
    Block<T> block{own, nullptr, own.row_step, range.begin, skipped};
    if (worth_keys) write_keys(block, range.size(), keys);
    open_rows.resize(range.size());
    std::iota(open_rows.begin(), open_rows.end(), range.begin);

    std::int32_t leaves[kWalks];
    for (Index first = 0, next_drop = trees / 2 + 1; first < trees && !open_rows.empty();) {
      if (first > 0) check_cancelled();
      const Index open = std::ssize(open_rows), size = ceil_div(open, ceil_div(open, kWalks));
      const Range some{first, std::min(trees, first + kWalks / size)};
      for (Index at = 0; at < open; at += size) {
        const auto tile = std::span<const Index>(open_rows).subspan(at, std::min(size, open - at));
        walk_tile(block, some, tile, leaves);
        for (Index t = some.begin; t < some.end; ++t) {
          consume(t, tile, leaves + (t - first) * tile.size());
        }
      }
      first = some.end;
      if (first >= next_drop && first < trees) {
        std::erase_if(open_rows, [&](Index row) { return is_done(row, trees - first); });
        next_drop = first + kTreesPerDrop;
      }
    }
  });
}

template <class Rows>
void Predictor::find_leaves(Rows rows, MatrixView<std::int32_t> out) const {
  const auto write = [out](Index tree, std::span<const Index> tile, const std::int32_t* leaves) {
    for (const Index row : tile) out(row, tree) = *leaves++;
  };
  for_each_tile(rows, {}, write, [](Index, Index) { return false; });
}

template <class Rows>
void Predictor::sum_values(Rows rows, MatrixView<const std::uint8_t> skipped, Stop stop,
                           MatrixView<double> out) const {
  if constexpr (std::is_same_v<Rows, DenseView<typename Rows::Value>>) {
    if (shortcut_ && skipped.rows == 0 && rows.rows >= Shortcut::kMinRows) {
      std::call_once(shortcut_->once, [&] { shortcut_->trees.emplace(trees_); });
      return shortcut_->trees->sum_values(rows, summation_, out);
    }
  }
  const auto add = [&, out](Index tree, std::span<const Index> tile, const std::int32_t* leaves) {
    if (tree == 0) {
      for (const Index row : tile) std::ranges::copy(summation_.base, out.row(row));
    }
    const double* values = trees_[tree].leaf_values.data();
    double* sums = out.data + (summation_.outputs.empty() ? 0 : summation_.outputs[tree]);
    const auto add_all = [&]<class Sum>(Sum, auto width) {
      for (const Index row : tile) {
        double* sum = sums + row * out.cols;
        if (const Index leaf = *leaves++; leaf != kSkipped) {
          for (Index k = 0; k < width; ++k) {
            sum[k] = static_cast<Sum>(sum[k]) + static_cast<Sum>(values[leaf * width + k]);
          }
        }
      }
    };
    if (summation_.precision == Precision::float32) return add_all(float{}, width());
    // The common widths are worth a loop of their own.
    if (width() == 1) return add_all(double{}, std::integral_constant<Index, 1>{});
    if (width() == 2) return add_all(double{}, std::integral_constant<Index, 2>{});
    add_all(double{}, width());
  };
  for_each_tile(rows, skipped, add, [&, out](Index row, Index trees_left) {
    return stop == Stop::when_decided &&
           lead(out.row(row), out.cols) > trees_left + kLeadSlack * trees_.size();
  });
}

#define FASTML_INSTANTIATE(Rows)                                                  \
  template void Predictor::find_leaves(Rows, MatrixView<std::int32_t>) const;     \
  template void Predictor::sum_values(Rows, MatrixView<const std::uint8_t>, Stop, \
                                      MatrixView<double>) const
FASTML_INSTANTIATE(DenseView<float>);
FASTML_INSTANTIATE(DenseView<double>);
FASTML_INSTANTIATE(CsrView<float>);
FASTML_INSTANTIATE(CsrView<double>);
#undef FASTML_INSTANTIATE

}  // namespace fastml::tree
