// A k-d tree (Friedman, Bentley and Finkel 1977) of sketches; exact distances decide.
#include "neighbors/partition.hpp"
#include "neighbors/search.hpp"
#include "neighbors/tree_walk.hpp"

namespace fastml::neighbors {
namespace {

using simd::kBranches;

constexpr float kUnused = std::numeric_limits<float>::infinity();
constexpr Index kQueryBlock = 64;
constexpr Index kNodesPerItem = 4;
// Rows measured between two looks at Ctrl-C.
constexpr Index kRowsPerPoll = 1 << 14;

// The cells that become the children of the node for `top`. Cells whose leaves fit in one node are
// kept whole, which fills the lowest nodes, where most of them are.
std::vector<Index> branches(const std::vector<Cell>& cells, const std::vector<Index>& leaf_counts,
                            Index top) {
  const Index kept_whole = leaf_counts[top] <= kBranches ? 1 : kBranches;
  std::vector<Index> chosen{top};
  while (chosen.size() < kBranches) {
    const auto largest =
        std::ranges::max_element(chosen, {}, [&](Index c) { return leaf_counts[c]; });
    if (leaf_counts[*largest] <= kept_whole) break;
    *largest = cells[*largest].left;
    chosen.insert(largest + 1, *largest + 1);
  }
  return chosen;
}

class TreeSearch final : public Search<DenseRows> {
 public:
  TreeSearch(DenseRows rows, Metric metric)
      : rows_(rows), metric_(metric), sketcher_(rows, metric) {
    const Partition partition = partition_rows(rows, metric, sketcher_, simd::kLeafRows);
    const Shape shape = lay_out(partition);
    boxes_.ensure(std::ssize(children_) * 2 * rows.cols);
    blocks_.ensure(shape.blocks * kBranches * rows.cols);
    slot_rows_.ensure(shape.blocks * kBranches);
    levels_ = std::ssize(shape.levels);

    const int threads = threads_for(4.0 * rows.rows * rows.cols);
    PerWorker<Buffer<float>> sketches(threads, kBranches * rows.cols);
    for (auto level = shape.levels.rbegin(); level != shape.levels.rend(); ++level) {
      parallel_blocks(level->size(), kNodesPerItem, threads, [&](Range range, int worker) {
        for (Index at = range.begin; at < range.end; ++at) {
          fill_node(level->begin + at, partition, shape, sketches[worker].data());
        }
      });
    }
  }

  Index run(const DenseRows& queries, Results& results) const override {
    const auto& walks = simd::routines<simd::TreeWalkTable>();
    const auto walk = sketcher_.fold() == pairwise::Fold::manhattan   ? walks.manhattan
                      : sketcher_.fold() == pairwise::Fold::chebyshev ? walks.chebyshev
                                                                      : walks.squared_distance;
    const simd::TreeLayout layout{rows_.cols, children_.data(), boxes_.data(), blocks_.data()};
    const int threads = threads_for(200.0 * queries.rows * (rows_.cols + 8));
    PerWorker<Walker> walkers(threads, this, &results);
    parallel_blocks(queries.rows, kQueryBlock, threads, [&](Range block, int worker) {
      for (Index query = block.begin; query < block.end; ++query) {
        walkers[worker].run(walk, layout, queries, query);
      }
    });
    Index measured = 0;
    for (int worker = 0; worker < threads; ++worker) measured += walkers[worker].measured();
    return measured;
  }

 private:
  struct Shape {
    // The cell behind each entry of children_, or kNoRow.
    std::vector<Index> cells;
    // The nodes at each depth.
    std::vector<Range> levels;
    Index blocks = 0;
  };

  // One thread's queries, one after the other.
  class Walker {
   public:
    Walker(const TreeSearch* tree, Results* results)
        : tree_(*tree),
          results_(*results),
          values_(tree->rows_.cols),
          sketch_(tree->rows_.cols),
          stack_(tree->levels_) {}

    void run(simd::TreeWalkTable::Walk walk, const simd::TreeLayout& layout,
             const DenseRows& queries, Index query) {
      query_ = query;
      queries.copy_row(query, values_.data());
      tree_.sketcher_.sketch(queries, query, sketch_.data());
      norm_ = tree_.sketcher_.norm(sketch_.data());
      set_radius(results_.open(query));
      const auto visit = [](void* self, Index slot) {
        return static_cast<Walker*>(self)->visit(slot);
      };
      const Index measured = walk(layout, {sketch_.data(), limit_, visit, this, stack_.data()});
      results_.close(query);
      if ((measured_ + measured) / kRowsPerPoll > measured_ / kRowsPerPoll) check_cancelled();
      measured_ += measured;
    }

    Index measured() const { return measured_; }

   private:
    void set_radius(double radius) {
      radius_ = radius;
      limit_ = tree_.sketcher_.fold_limit(tree_.sketcher_.reach(radius, norm_));
    }

    void offer(Index row, double distance) {
      const double radius = results_.offer(query_, row, distance);
      if (radius < radius_) set_radius(radius);
    }

    float visit(Index slot) {
      const Index row = tree_.slot_rows_[slot];
      if (row >= 0) {
        const double distance = tree_.metric_.distance(values_.data(), tree_.rows_, row);
        if (!(distance > radius_)) offer(row, distance);
        return limit_;
      }
      const std::vector<Index>& equal = tree_.repeated_[~row];
      const double distance = tree_.metric_.distance(values_.data(), tree_.rows_, equal[0]);
      const Index count =
          distance > radius_ ? 0 : std::min(std::ssize(equal), results_.most_tied());
      for (Index at = 0; at < count; ++at) offer(equal[at], distance);
      measured_ += count;
      return limit_;
    }

    const TreeSearch& tree_;
    Results& results_;
    Buffer<double> values_;
    Buffer<float> sketch_;
    Buffer<simd::TreeFrame> stack_;
    Index query_ = 0;
    Index measured_ = 0;
    double norm_ = 0;
    double radius_ = 0;
    float limit_ = 0;
  };

  // Gathers the binary cells into wide nodes, level by level, and gives each leaf its blocks.
  Shape lay_out(const Partition& partition) {
    const std::vector<Cell>& cells = partition.cells;
    std::vector<Index> leaf_counts(cells.size(), 1);
    for (Index c = std::ssize(cells) - 1; c >= 0; --c) {
      if (const Index left = cells[c].left)
        leaf_counts[c] = leaf_counts[left] + leaf_counts[left + 1];
    }
    Shape shape;
    std::vector<Index> tops{0};
    for (Range level{0, 1}; level.size() > 0; level = {level.end, std::ssize(tops)}) {
      shape.levels.push_back(level);
      for (Index node = level.begin; node < level.end; ++node) {
        for (const Index c : branches(cells, leaf_counts, tops[node])) {
          shape.cells.push_back(c);
          if (cells[c].left) {
            children_.push_back({std::ssize(tops), 0});
            tops.push_back(c);
          } else {
            children_.push_back({shape.blocks, cells[c].repeated ? 1 : cells[c].span.size()});
            shape.blocks += ceil_div(children_.back().rows, kBranches);
          }
        }
        shape.cells.resize((node + 1) * kBranches, kNoRow);
        children_.resize((node + 1) * kBranches);
      }
    }
    repeated_.resize(std::ranges::any_of(cells, &Cell::repeated) ? children_.size() : 0);
    return shape;
  }

  // The nodes below are filled already. `sketches` has room for a block.
  void fill_node(Index node, const Partition& partition, const Shape& shape, float* sketches) {
    const Index cols = rows_.cols;
    for (Index lane = 0; lane < kBranches; ++lane) {
      const Index entry = node * kBranches + lane;
      float* box = &boxes_[node * cols * 2 * kBranches + lane];
      if (shape.cells[entry] == kNoRow) {
        for (Index j = 0; j < 2 * cols; ++j) box[j * kBranches] = kUnused;
        continue;
      }
      float* low = sketches + cols;
      float* high = low + cols;
      std::fill_n(low, cols, kUnused);
      std::fill_n(high, cols, -kUnused);
      if (children_[entry].rows > 0) {
        fill_leaf(entry, partition, partition.cells[shape.cells[entry]], sketches, low, high);
      } else {
        enclose_node(children_[entry].first, shape, low, high);
      }
      for (Index j = 0; j < cols; ++j) {
        box[2 * j * kBranches] = low[j];
        box[(2 * j + 1) * kBranches] = high[j];
      }
    }
  }

  void enclose_node(Index node, const Shape& shape, float* low, float* high) const {
    const float* box = &boxes_[node * rows_.cols * 2 * kBranches];
    for (Index lane = 0; lane < kBranches && shape.cells[node * kBranches + lane] != kNoRow;
         ++lane) {
      for (Index j = 0; j < rows_.cols; ++j) {
        low[j] = std::min(low[j], box[2 * j * kBranches + lane]);
        high[j] = std::max(high[j], box[(2 * j + 1) * kBranches + lane]);
      }
    }
  }

  void fill_leaf(Index entry, const Partition& partition, const Cell& cell, float* sketch,
                 float* low, float* high) {
    const simd::TreeChild leaf = children_[entry];
    const Index cols = rows_.cols, first_slot = leaf.first * kBranches;
    const Index* order = &partition.order[cell.span.begin];
    std::fill_n(&blocks_[first_slot * cols], round_up(leaf.rows, kBranches) * cols, kUnused);
    for (Index at = 0; at < leaf.rows; ++at) {
      slot_rows_[first_slot + at] = order[at];
      sketcher_.sketch(rows_, order[at], sketch);
      float* out = &blocks_[(first_slot + at - at % kBranches) * cols + at % kBranches];
      for (Index j = 0; j < cols; ++j) {
        out[j * kBranches] = sketch[j];
        low[j] = std::min(low[j], sketch[j]);
        high[j] = std::max(high[j], sketch[j]);
      }
    }
    if (cell.repeated) {
      repeated_[entry].assign(order, order + cell.span.size());
      slot_rows_[first_slot] = ~entry;
    }
  }

  DenseRows rows_;
  Metric metric_;
  Sketcher sketcher_;
  Index levels_ = 0;
  std::vector<simd::TreeChild> children_;
  Buffer<float> boxes_;
  Buffer<float> blocks_;
  // The row in each slot of the blocks. A leaf of equal rows has one slot, which holds ~i for the
  // rows repeated_[i].
  Buffer<Index> slot_rows_;
  std::vector<std::vector<Index>> repeated_;
};

}  // namespace

DenseSearch tree_search(DenseRows rows, Metric metric) {
  return std::make_unique<TreeSearch>(rows, metric);
}

}  // namespace fastml::neighbors
