#include "boosting/robust/grower.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace fastml::boosting::robust {
namespace {

// Adjacent columns share cache lines.
constexpr Index kColumnBlock = 8;
constexpr Index kRowBlock = 4096;

// For each numeric column of a block, the mean value of each bin.
std::vector<std::vector<double>> bin_means(MatrixView<const double> x,
                                           std::span<const Column> columns, Range block) {
  std::vector<std::vector<double>> means(block.size()), counts(block.size());
  for (Index j = 0; j < block.size(); ++j) {
    const Column& column = columns[block.begin + j];
    if (!column.categories) means[j] = counts[j] = std::vector<double>(column.edges.size() + 1);
  }
  for (Index row = 0; row < x.rows; ++row) {
    for (Index j = 0; j < block.size(); ++j) {
      const Index bin = means[j].empty() ? -1 : columns[block.begin + j].slots[row] - 1;
      if (bin < 0) continue;
      // A running mean cannot overflow, and is exact for equal values.
      const double count = ++counts[j][bin];
      means[j][bin] += x(row, block.begin + j) / count - means[j][bin] / count;
    }
  }
  return means;
}

}  // namespace

Grower::Grower(const Rows& rows, std::span<const Column> columns, const Settings& settings)
    : rows_(rows), columns_(columns), settings_(settings), cuts_(columns.size()) {
  const MatrixView<const double> x = rows.x;
  std::vector<std::uint8_t> is_usable(x.cols);
  parallel_blocks(x.cols, kColumnBlock, threads_for(8.0 * x.rows * x.cols), [&](Range block, int) {
    const auto means = bin_means(x, columns, block);
    for (Index j = block.begin; j < block.end; ++j) {
      if (columns[j].categories) {
        const auto& chosen = rows.reaches[j].slots;
        is_usable[j] = chosen.empty() || std::ranges::count(chosen, 0);
      } else {
        cuts_[j] = find_cuts(columns[j], rows.reaches[j], means[j - block.begin]);
        is_usable[j] = !cuts_[j].cuts.empty() || std::ranges::count(columns[j].slots, 0);
      }
    }
  });
  for (std::int32_t j = 0; j < x.cols; ++j) {
    if (is_usable[j]) usable_.push_back(j);
  }
}

// Without `random`, the leaf will not be split.
Grower::Leaf Grower::make_leaf(Members members, Index link, RandomStream* random) const {
  Leaf leaf{std::move(members), {}, {}, link};
  Index count = 0;
  std::array<Sums, kPulls> totals{};
  for (int pull = 0; pull < kPulls; ++pull) {
    for (const auto& [row, d] : leaf.members[pull]) totals[pull] += Sums{d.gradient, d.hessian};
    leaf.total += totals[pull];
    count += std::ssize(leaf.members[pull]);
  }
  if (!random || leaf.total.hessian < 2 * settings_.min_hessian) return leaf;

  std::vector<std::int32_t> tried = usable_;
  const auto wanted = static_cast<Index>(std::ceil(settings_.max_features * tried.size()));
  for (Index i = 0; i < wanted; ++i) {
    std::swap(tried[i], tried[i + random->below(std::ssize(tried) - i)]);
  }
  const int threads = threads_for(4.0 * wanted * (count + kByteValues));
  PerWorker<SplitSearch> searches(threads, settings_);
  PerWorker<Split> found(threads);
  parallel_for(wanted, threads, [&](Index item, int worker) {
    const std::int32_t j = tried[item];
    if (columns_[j].categories) {
      searches[worker].categories(j, columns_[j], rows_, leaf.members, found[worker]);
    } else {
      searches[worker].numbers(j, columns_[j], cuts_[j], leaf.members, totals, found[worker]);
    }
  });
  for (int worker = 0; worker < threads; ++worker) {
    if (leaf.best.loses_to(found[worker])) leaf.best = std::move(found[worker]);
  }
  return leaf;
}

void Grower::record_split(const Leaf& leaf, tree::Tree& tree) const {
  const Split& split = leaf.best;
  // The tree lists the categories that part from the missing cells.
  for (std::uint32_t slot = 1; slot <= columns_[split.column].categories; ++slot) {
    if (std::ranges::binary_search(split.right_slots, slot) == split.missing_left) {
      tree.categories.push_back(static_cast<std::int32_t>(slot - 1));
    }
  }
  if (leaf.link >= 0) tree.children[leaf.link] = static_cast<std::int32_t>(tree.splits());
  tree.features.push_back(split.column);
  tree.thresholds.push_back(split.threshold);
  tree.missing_left.push_back(split.missing_left);
  tree.children.resize(tree.children.size() + 2);
  tree.category_starts.push_back(std::ssize(tree.categories));
}

// By the tree's last split, and by the rows' own values rather than their bins.
std::array<Members, 2> Grower::partition(const Members& members, const tree::Tree& tree) const {
  std::array<Members, 2> children;
  for (const Pull pull : {kDown, kUp, kNowhere}) {
    const std::vector<Member>& own = members[pull];
    using Parts = std::array<std::vector<Member>, 2>;
    Parts parts = parallel_sum(
        std::ssize(own), kRowBlock, threads_for(20.0 * own.size()),
        [&](Range range, int) {
          Parts found;
          for (const Member& member : std::span(own).subspan(range.begin, range.size())) {
            const Sides sides = rows_.sides(tree, tree.splits() - 1, member.row, pull);
            if (sides.left) found[0].push_back(member);
            if (sides.right) found[1].push_back(member);
          }
          return found;
        },
        [](Parts& to, const Parts& from) {
          for (int i : {0, 1}) to[i].insert(to[i].end(), from[i].begin(), from[i].end());
        });
    for (const int side : {0, 1}) children[side][pull] = std::move(parts[side]);
  }
  return children;
}

tree::Tree Grower::grow(Members root, RandomStream random) const {
  tree::Tree tree;
  tree.width = 1;
  tree.category_starts.push_back(0);
  std::vector<Leaf> leaves;
  leaves.push_back(make_leaf(std::move(root), -1, &random));
  const auto gain = [&](const Leaf& leaf) {
    return leaf.best.score - leaf.total.score(settings_.l2);
  };
  while (std::ssize(leaves) < settings_.max_leaves) {
    check_cancelled();
    Leaf& leaf = *std::ranges::max_element(leaves, {}, gain);
    if (gain(leaf) <= 0) break;
    record_split(leaf, tree);
    auto [left, right] = partition(leaf.members, tree);
    RandomStream* own = std::ssize(leaves) + 1 < settings_.max_leaves ? &random : nullptr;
    leaf = make_leaf(std::move(left), 2 * tree.splits() - 2, own);
    leaves.push_back(make_leaf(std::move(right), 2 * tree.splits() - 1, own));
  }
  for (const Leaf& leaf : leaves) {
    if (leaf.link >= 0) tree.children[leaf.link] = ~static_cast<int>(tree.leaf_values.size());
    tree.leaf_values.push_back(leaf.total.newton_step(settings_.l2));
  }
  if (tree.categories.empty()) tree.category_starts.clear();
  return tree;
}

}  // namespace fastml::boosting::robust
