#include "tree/grow/grower.hpp"

#include <algorithm>
#include <numeric>

#include "base/errors.hpp"

namespace fastml::tree {
namespace {

// With threads to share one tree, each should get about this many subtrees to balance the load.
constexpr Index kSubtreesPerThread = 8;
constexpr Index kCellsBetweenPolls = 1 << 14;
// Weights are multiplied by targets, which may be as large.
constexpr double kMaxWeight = 1e150;

void clip(double* value, const Targets& targets, Bounds bounds) {
  double& prediction = value[targets.width - 1];
  if (bounds.lower <= prediction && prediction <= bounds.upper) return;
  prediction = std::clamp(prediction, bounds.lower, bounds.upper);
  if (targets.labels) value[0] = 1 - prediction;
}

}  // namespace

Grower::Grower(const Rules& rules, const Targets& targets, int threads)
    : rules_(rules), threads_(threads), splitter_(rules, targets, threads) {}

// Lists the rows of positive weight, and sums their weights.
std::span<Row> Grower::list_rows(const Sample& sample) {
  const Index all = sample.coded->rows();
  const double* weights = sample.weights;
  // Each block finds how many it has, and then writes them where those of earlier blocks end.
  std::vector<Index> starts(ceil_div(all, kNodeBlock) + 1);
  std::vector<double> sums(starts.size());
  for_node_blocks(all, [&](Range range, int) {
    Index count = 0;
    double sum = 0;
    for (Index row = range.begin; row < range.end; ++row) {
      count += weights[row] > 0;
      sum += weights[row];
    }
    starts[range.begin / kNodeBlock + 1] = count;
    sums[range.begin / kNodeBlock] = sum;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  total_weight_ = std::accumulate(sums.begin(), sums.end(), 0.0);
  require(starts.back() > 0, "All rows of a tree have weight 0.");
  require(total_weight_ <= kMaxWeight, "The weights add up to more than 1e150. Scale them down.");

  rows_.ensure(all);
  for_node_blocks(all, [&](Range range, int) {
    const Index block = range.begin / kNodeBlock;
    Row *next = rows_.data() + starts[block], *const end = rows_.data() + starts[block + 1];
    if (end - next == range.size()) return std::iota(next, end, static_cast<Row>(range.begin));
    for (Index row = range.begin; next < end; ++row) {
      *next = static_cast<Row>(row);
      next += weights[row] > 0;
    }
  });
  return {rows_.data(), rows_.data() + starts.back()};
}

Tree Grower::grow(const Sample& sample, const OpenColumns& open, std::uint64_t seed) {
  const std::span<Row> rows = list_rows(sample);
  const Index count = std::ssize(rows);
  Task root{0, rows, 0, RandomStream(seed).bits(), {}, open};

  // Pages that are reserved and never used cost nothing, but those left behind by growing do.
  const Index most_leaves =
      std::min({count / rules_.min_leaf_rows + 1, Index{1} << std::min<Index>(rules_.max_depth, 31),
                rules_.max_leaves > 0 ? rules_.max_leaves : count});
  draft_.nodes.reserve(2 * most_leaves);
  draft_.reset(sample.targets.width, rules_);
  if (rules_.max_leaves > 0) {
    grow_best_first(sample, std::move(root));
  } else {
    std::vector<Task> subtrees;
    const Index defer_below =
        threads_ > 1 ? std::max(count / (kSubtreesPerThread * threads_), kMinChunkedRows) : 0;
    grow_depth_first(sample, std::move(root), defer_below, subtrees);
    if (!subtrees.empty()) grow_subtrees(sample, subtrees);
  }
  if (rules_.pruning_alpha > 0) draft_.prune(rules_.pruning_alpha);
  return draft_.finish(rules_, sample, rows, seed);
}

void Grower::write_leaves(const Tree& tree, std::int32_t* leaves) const {
  // Splits leave the rows in the order of their leaves.
  std::vector<Index> ends(tree.leaf_counts.size());
  std::inclusive_scan(tree.leaf_counts.begin(), tree.leaf_counts.end(), ends.begin());
  for_node_blocks(ends.back(), [&](Range range, int) {
    Index leaf = std::ranges::upper_bound(ends, range.begin) - ends.begin();
    for (Index at = range.begin; at < range.end; ++leaf) {
      for (const Index end = std::min(ends[leaf], range.end); at < end; ++at)
        leaves[rows_[at]] = leaf;
    }
  });
}

// Fills in the task's node as a leaf, along with its split if it may have one.
std::optional<Grower::Plan> Grower::examine(const Sample& sample, Task& task) {
  const Index rows = std::ssize(task.rows);
  work_since_poll_ += rows * std::ssize(sample.columns);
  if (work_since_poll_ > kCellsBetweenPolls) {
    work_since_poll_ = 0;
    check_cancelled();
  }
  double* value = draft_.nodes[task.node].value;
  const NodeSummary summary = splitter_.load(sample, task.rows, value);
  if (!rules_.monotonic.empty()) clip(value, sample.targets, task.bounds);
  DraftNode& node = draft_.nodes[task.node];
  node.rows = static_cast<std::uint32_t>(rows);
  node.weight = summary.weight;
  node.impurity = summary.impurity;

  const double min_weight = rules_.min_leaf_weight_share * total_weight_;
  if (summary.pure || task.depth >= rules_.max_depth || rows < rules_.min_rows_to_split ||
      rows / 2 < rules_.min_leaf_rows || summary.weight < 2 * min_weight) {
    return {};
  }
  const Split* split = splitter_.find(task.seed, task.bounds, min_weight, task.open);
  if (!split) return {};
  const double gain = splitter_.gain();
  if (rules_.min_impurity_decrease > 0 && gain / total_weight_ < rules_.min_impurity_decrease) {
    return {};
  }
  const Division division = splitter_.divide();
  node.column = static_cast<std::int32_t>(split->column);
  node.threshold = division.threshold;
  node.missing_left = division.missing_left;
  if (!division.categories.empty()) {
    node.category_set = static_cast<std::int32_t>(draft_.category_sets.size());
    draft_.category_sets.emplace_back(division.categories.begin(), division.categories.end());
  }
  return Plan{gain, division.left_rows, split->cut.middle};
}

// Turns `task` into its left child's, and returns its right child's.
Grower::Task Grower::make_children(Task& task, const Plan& plan) {
  const Index left = draft_.add_children(task.node);
  const DraftNode& parent = draft_.nodes[task.node];

  RandomStream random(task.seed, UINT64_MAX - 1);
  Task right{left + 1, task.rows.subspan(plan.left_rows), ++task.depth, random.bits(), task.bounds,
             {}};
  if (!spare_columns_.empty()) {
    right.open = std::move(spare_columns_.back());
    spare_columns_.pop_back();
  }
  right.open = task.open;
  task.node = left;
  task.rows = task.rows.first(plan.left_rows);
  task.seed = random.bits();

  const int direction = rules_.monotonic.empty() ? 0 : rules_.monotonic[parent.column];
  if (direction > 0) task.bounds.upper = right.bounds.lower = plan.middle;
  if (direction < 0) task.bounds.lower = right.bounds.upper = plan.middle;
  return right;
}

// Nodes of fewer than `defer_below` rows are left blank, and their tasks added to `deferred`.
void Grower::grow_depth_first(const Sample& sample, Task task, Index defer_below,
                              std::vector<Task>& deferred) {
  const std::size_t floor = stack_.size();
  while (true) {
    if (std::ssize(task.rows) < defer_below) {
      deferred.push_back(std::move(task));
    } else if (const std::span<Row> rows = task.rows;
               defer_below == 0 && Excerpt::pays(sample, rules_, std::ssize(rows), task.depth)) {
      // No excerpt is made of an excerpt, so this goes one call deep.
      grow_depth_first(excerpt_.copy(sample, rows), std::move(task), 0, deferred);
      excerpt_.restore(rows);
    } else if (const std::optional<Plan> plan = examine(sample, task)) {
      stack_.push_back(make_children(task, *plan));
      // Going into the smaller child first keeps the stack logarithmic.
      if (stack_.back().rows.size() < task.rows.size()) std::swap(task, stack_.back());
      continue;
    } else {
      spare_columns_.push_back(std::move(task.open));
    }
    if (stack_.size() == floor) return;
    task = std::move(stack_.back());
    stack_.pop_back();
  }
}

void Grower::grow_subtrees(const Sample& sample, std::vector<Task>& roots) {
  PerWorker<Grower> growers(threads_, rules_, sample.targets, 1);
  std::vector<Draft> drafts(roots.size());
  parallel_for(std::ssize(roots), threads_, [&](Index i, int worker) {
    Grower& grower = growers[worker];
    Task root = roots[i];
    root.node = 0;
    grower.total_weight_ = total_weight_;
    grower.draft_.reset(sample.targets.width, rules_);
    std::vector<Task> none;
    grower.grow_depth_first(sample, std::move(root), 0, none);
    drafts[i] = std::exchange(grower.draft_, {});
  });
  for (std::size_t i = 0; i < roots.size(); ++i) {
    draft_.graft(roots[i].node, std::move(drafts[i]));
  }
}

void Grower::grow_best_first(const Sample& sample, Task root) {
  using Entry = std::pair<Plan, Task>;
  const auto priority = [](const Entry& entry) {
    return std::pair(entry.first.gain, -entry.second.node);
  };
  std::vector<Entry> frontier;
  const auto visit = [&](Task task) {
    if (const std::optional<Plan> plan = examine(sample, task)) {
      frontier.emplace_back(*plan, std::move(task));
      std::ranges::push_heap(frontier, {}, priority);
    }
  };
  visit(std::move(root));
  for (Index leaves = 1; leaves < rules_.max_leaves && !frontier.empty(); ++leaves) {
    std::ranges::pop_heap(frontier, {}, priority);
    auto [plan, task] = std::move(frontier.back());
    frontier.pop_back();
    Task right = make_children(task, plan);
    // The last two children will stay leaves, so they need no search.
    if (leaves + 1 == rules_.max_leaves) task.depth = right.depth = rules_.max_depth;
    visit(std::move(task));
    visit(std::move(right));
  }
}

}  // namespace fastml::tree
