#include "tree/predictor.hpp"

#include "base/errors.hpp"
#include "base/parallel.hpp"

namespace fastml::tree {
namespace {

// Walks in flight: enough to hide the latency of memory, and few enough to stay in the L1 cache.
constexpr Index kWalks = 512;
// A block of rows stays in the L2 cache while all trees pass over it.
constexpr Index kBlockBytes = 1 << 18;
constexpr Index kMinDenseBlock = 64;
constexpr double kOperationsPerWalk = 40;
constexpr std::int32_t kSkipped = INT32_MAX;

struct Walk {
  std::int32_t place;
  // Where the row starts among the block's cells.
  std::uint32_t row_start;
  std::uint32_t slot;
};

// The cells of a block of rows, as a dense matrix.
template <class T>
class DenseBlock {
 public:
  const T* load(MatrixView<const T> rows) { return rows.data; }

  const T* load(CsrView<T> rows) {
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
    return cells_.data();
  }

 private:
  std::vector<T> cells_;
  CsrView<T> loaded_;
};

}  // namespace

struct Predictor::Workspace {
  Walk walks[kWalks];
  std::int32_t places[kWalks];
};

Predictor::Predictor(std::vector<TreeView> trees, Index features)
    : trees_(std::move(trees)), features_(features) {
  std::vector<Index> starts{0};
  for (const TreeView& tree : trees_) {
    roots_.push_back(tree.splits() == 0 ? ~0 : static_cast<std::int32_t>(starts.back()));
    starts.push_back(starts.back() + tree.splits());
  }
  require(starts.back() < INT32_MAX, "A forest may have at most 2^31 splits. Use fewer trees.");
  splits_ = Buffer<PackedSplit>(starts.back());
  parallel_for(std::ssize(trees_), threads_for(10.0 * starts.back()), [&](Index t, int) {
    const TreeView& tree = trees_[t];
    const auto place = [&](std::int32_t child) { return child < 0 ? child : child + roots_[t]; };
    for (Index s = 0; s < tree.splits(); ++s) {
      splits_[starts[t] + s] = {
          std::isnan(tree.thresholds[s]) ? INFINITY : tree.thresholds[s],
          2 * static_cast<std::uint32_t>(tree.features[s]) + !tree.missing_left[s],
          {place(tree.children[2 * s]), place(tree.children[2 * s + 1])}};
    }
  });
  for (std::size_t t = 0; t < trees_.size(); ++t) {
    const TreeView& tree = trees_[t];
    for (Index s = 0; s + 1 < std::ssize(tree.category_starts); ++s) {
      const Index start = tree.category_starts[s], size = tree.category_starts[s + 1] - start;
      if (size > 0)
        splits_[starts[t] + s].threshold = add_set(tree.categories.subspan(start, size));
    }
  }
}

double Predictor::add_set(std::span<const std::int32_t> categories) {
  const std::uint64_t start = sets_.size();
  sets_.resize(start + 2);
  for (const std::int32_t category : categories) {
    if (category < 64) {
      sets_[start] |= std::uint64_t{1} << category;
    } else {
      ++sets_[start + 1];
      sets_.push_back(category);
    }
  }
  return std::bit_cast<double>(kNanBits | start);
}

template <bool with_categories, class T>
void Predictor::walk(const T* cells, Workspace& workspace, Index count) const {
  Walk* walks = workspace.walks;
  while (count > 0) {
    Index kept = 0;
    for (Index i = 0; i < count; ++i) {
      Walk walk = walks[i];
      walk.place = step<with_categories>(walk.place, cells[walk.row_start + feature(walk.place)]);
      workspace.places[walk.slot] = walk.place;
      walks[kept] = walk;
      kept += walk.place >= 0;
    }
    count = kept;
  }
}

// Calls consume(tree, rows, places) for each block of rows and, in order, each tree.
template <class Rows, class Consume>
void Predictor::for_each_tile(Rows rows, MatrixView<const std::uint8_t> skipped,
                              const Consume& consume) const {
  using T = typename Rows::Value;
  const Index trees = std::ssize(trees_);
  const int threads = threads_for(kOperationsPerWalk * rows.rows * trees);
  const Index row_bytes = rows.cols * sizeof(T);
  // A walk touches few cells of a wide row, so its width matters only if it must be copied.
  const Index fewest = std::is_same_v<Rows, CsrView<T>> || rows.cols > INT32_MAX / kWalks
                           ? std::clamp<Index>(8 * kBlockBytes / row_bytes, 1, kMinDenseBlock)
                           : kMinDenseBlock;
  const Index block =
      std::clamp(std::min(kBlockBytes / row_bytes, ceil_div(rows.rows, threads)), fewest, kWalks);
  PerWorker<DenseBlock<T>> blocks(threads);
  parallel_blocks(rows.rows, block, threads, [&](Range range, int worker) {
    const T* cells = blocks[worker].load(rows.row_range(range));
    Workspace workspace;
    const Index trees_at_once = kWalks / range.size();
    for (Index first = 0; first < trees; first += trees_at_once) {
      if (first > 0) check_cancelled();
      const Index last = std::min(trees, first + trees_at_once);
      Index count = 0;
      std::uint32_t slot = 0;
      for (Index t = first; t < last; ++t) {
        const std::int32_t root = roots_[t];
        for (Index row = range.begin; row < range.end; ++row, ++slot) {
          const bool skip = skipped.rows > 0 && skipped(t, row / 8) >> row % 8 & 1;
          const auto row_start = static_cast<std::uint32_t>((row - range.begin) * rows.cols);
          workspace.places[slot] = skip ? kSkipped : root;
          workspace.walks[count] = {root, row_start, slot};
          count += !skip & (root >= 0);
        }
      }
      sets_.empty() ? walk<false>(cells, workspace, count) : walk<true>(cells, workspace, count);
      for (Index t = first; t < last; ++t) {
        consume(t, range, workspace.places + (t - first) * range.size());
      }
    }
  });
}

template <class Rows>
void Predictor::find_leaves(Rows rows, MatrixView<std::int32_t> out) const {
  for_each_tile(rows, {}, [out](Index tree, Range range, const std::int32_t* places) {
    for (Index i = 0; i < range.size(); ++i) out(range.begin + i, tree) = ~places[i];
  });
}

template <class Rows>
void Predictor::sum_values(Rows rows, MatrixView<const std::uint8_t> skipped,
                           MatrixView<double> out) const {
  for_each_tile(rows, skipped, [&, out](Index tree, Range range, const std::int32_t* places) {
    const double* values = trees_[tree].leaf_values.data();
    double* sums = out.row(range.begin);
    if (tree == 0) std::fill_n(sums, range.size() * out.cols, 0.0);
    const auto add_all = [&](auto width) {
      for (Index i = 0; i < range.size(); ++i) {
        if (places[i] == kSkipped) continue;
        const double* value = values + Index{~places[i]} * width;
        for (Index k = 0; k < width; ++k) sums[i * width + k] += value[k];
      }
    };
    // The common widths are worth a loop of their own.
    if (out.cols == 1) return add_all(std::integral_constant<Index, 1>{});
    if (out.cols == 2) return add_all(std::integral_constant<Index, 2>{});
    add_all(out.cols);
  });
}

#define FASTML_INSTANTIATE(Rows)                                                                \
  template void Predictor::find_leaves(Rows, MatrixView<std::int32_t>) const;                   \
  template void Predictor::sum_values(Rows, MatrixView<const std::uint8_t>, MatrixView<double>) \
      const
FASTML_INSTANTIATE(MatrixView<const float>);
FASTML_INSTANTIATE(MatrixView<const double>);
FASTML_INSTANTIATE(CsrView<float>);
FASTML_INSTANTIATE(CsrView<double>);
#undef FASTML_INSTANTIATE

}  // namespace fastml::tree
