// A k-d tree (Friedman, Bentley and Finkel 1977) of the distinct rows' sketches; exact distances
// decide. Queries are taken in the order of a tree of their own, so that each finds its leaves in
// cache.
#include "neighbors/search.hpp"
#include "neighbors/sketch.hpp"
#include "neighbors/tree_walk.hpp"
#include "pairwise/equal_rows.hpp"
#include "pairwise/partition.hpp"

namespace fastml::neighbors {
namespace {

using pairwise::Cell;
using pairwise::EqualRows;
using pairwise::Partition;
using simd::kBranches;

constexpr float kUnused = std::numeric_limits<float>::infinity();
constexpr Index kQueryBlock = 64;
constexpr Index kNodesPerItem = 4;
// Rows measured between two looks at Ctrl-C.
constexpr Index kRowsPerPoll = 1 << 14;

constexpr Index kRowsPerItem = 8192;

// Rows in the order of a k-d tree, in which the first of some equal rows stands for all.
struct Arrangement {
  Partition partition;
  Buffer<Index> next_equal;
};

Arrangement arrange(const DenseRows& rows, const Metric& metric, const Sketcher& sketcher) {
  Buffer<double> row_scales;
  if (metric.kind() == Metric::Kind::cosine) {
    row_scales.ensure(rows.rows);
    const int threads = threads_for(1.0 * rows.rows * rows.cols);
    parallel_blocks(rows.rows, kRowsPerItem, threads, [&](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i) row_scales[i] = sketcher.row_scale(rows, i);
    });
  }
  return rows.with_view([&](auto view) {
    EqualRows equal = pairwise::find_equal_rows(view);
    return Arrangement{
        pairwise::partition_rows(view, std::move(equal.firsts), simd::kLeafRows, row_scales.data()),
        std::move(equal.next)};
  });
}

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
    Arrangement arranged = arrange(rows, metric, sketcher_);
    const Partition& partition = arranged.partition;
    next_equal_ = std::move(arranged.next_equal);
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
    const Arrangement arranged = arrange(queries, metric_, sketcher_);
    const Buffer<Index>& order = arranged.partition.order;
    parallel_blocks(order.size(), kQueryBlock, threads, [&](Range block, int worker) {
      for (Index at = block.begin; at < block.end; ++at) {
        if (at + 1 < block.end) queries.prefetch(order[at + 1]);
        walkers[worker].run(walk, layout, queries, order[at], arranged.next_equal);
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

    // Answers a query and its equals. Those with the same first radius get the same offers.
    void run(simd::TreeWalkTable::Walk walk, const simd::TreeLayout& layout,
             const DenseRows& queries, Index first, const Buffer<Index>& next_equal) {
      queries.copy_row(first, values_.data());
      tree_.sketcher_.sketch(queries, first, sketch_.data());
      norm_ = tree_.sketcher_.norm(sketch_.data());
      const auto visit = [](void* self, Index slot) {
        return static_cast<Walker*>(self)->visit(slot);
      };
      is_repeated_ = next_equal[first] != EqualRows::kEnd;
      double walked_radius = 0;
      for (query_ = first; query_ != EqualRows::kEnd; query_ = next_equal[query_]) {
        const double radius = results_.open(query_);
        Index measured = 1 + std::ssize(offers_);
        if (query_ != first && radius == walked_radius) {
          for (const Neighbor& each : offers_) results_.offer(query_, each.row, each.distance);
        } else {
          offers_.clear();
          set_radius(walked_radius = radius);
          measured = walk(layout, {sketch_.data(), limit_, visit, this, stack_.data()});
        }
        results_.close(query_);
        if ((measured_ += measured) >= next_poll_) {
          check_cancelled();
          next_poll_ = measured_ + kRowsPerPoll;
        }
      }
    }

    Index measured() const { return measured_; }

   private:
    void set_radius(double radius) {
      radius_ = radius;
      limit_ = tree_.sketcher_.fold_limit(tree_.sketcher_.reach(radius, norm_));
    }

    float visit(Index slot) {
      const Index held = tree_.slot_rows_[slot];
      Index row = held < 0 ? ~held : held;
      const double distance = tree_.metric_.distance(values_.data(), tree_.rows_, row);
      if (distance > radius_) return limit_;
      double radius;
      Index count = 0;
      do {
        radius = results_.offer(query_, row, distance);
        if (is_repeated_) offers_.push_back({distance, row});
      } while (held < 0 && ++count < most_tied_ &&
               (row = tree_.next_equal_[row]) != EqualRows::kEnd);
      measured_ += count;
      if (radius < radius_) set_radius(radius);
      return limit_;
    }

    const TreeSearch& tree_;
    Results& results_;
    Index most_tied_ = results_.most_tied();
    Buffer<double> values_;
    Buffer<float> sketch_;
    Buffer<simd::TreeFrame> stack_;
    Index query_ = 0;
    bool is_repeated_ = false;
    std::vector<Neighbor> offers_;
    Index measured_ = 0;
    Index next_poll_ = kRowsPerPoll;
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
            children_.push_back({shape.blocks, cells[c].span.size()});
            shape.blocks += ceil_div(children_.back().rows, kBranches);
          }
        }
        shape.cells.resize((node + 1) * kBranches, kNoRow);
        children_.resize((node + 1) * kBranches);
      }
    }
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
      slot_rows_[first_slot + at] =
          next_equal_[order[at]] == EqualRows::kEnd ? order[at] : ~order[at];
      sketcher_.sketch(rows_, order[at], sketch);
      float* out = &blocks_[(first_slot + at - at % kBranches) * cols + at % kBranches];
      for (Index j = 0; j < cols; ++j) {
        out[j * kBranches] = sketch[j];
        low[j] = std::min(low[j], sketch[j]);
        high[j] = std::max(high[j], sketch[j]);
      }
    }
  }

  DenseRows rows_;
  Metric metric_;
  Sketcher sketcher_;
  Index levels_ = 0;
  std::vector<simd::TreeChild> children_;
  Buffer<float> boxes_;
  Buffer<float> blocks_;
  // The row in each slot of the blocks. It is held as ~row if others equal it.
  Buffer<Index> slot_rows_;
  Buffer<Index> next_equal_;
};

}  // namespace

DenseSearch tree_search(DenseRows rows, Metric metric) {
  return std::make_unique<TreeSearch>(rows, metric);
}

}  // namespace fastml::neighbors
