// Prim's algorithm: the tree takes the nearest row outside it, which then offers its distances to
// the rest. Those stay packed in the first slots.
#include <numeric>

#include "base/errors.hpp"
#include "cluster/linkage/point_panels.hpp"

namespace fastml::cluster {

std::vector<Merge> spanning_tree(MatrixView<const double> points, Norm norm) {
  const NearestTable& routines = simd::routines<NearestTable>();
  const double infinity = Nearest{}.cost;
  PointPanels outside(points, norm);
  std::vector<Index> rows(points.rows);
  std::iota(rows.begin(), rows.end(), 0);
  Buffer<double> to_tree(PointPanels::padded(points.rows), infinity);
  Buffer<Index> sources(to_tree.size(), 0);

  std::vector<Merge> merges;
  Index taken = 0;
  for (Index left = points.rows - 1; left > 0; --left) {
    check_cancelled();
    const Index newest = rows[taken];
    rows[taken] = rows[left];
    to_tree[taken] = to_tree[left];
    sources[taken] = sources[left];
    outside.set(taken, points.row(rows[left]));
    outside.clear(left);
    to_tree[left] = infinity;

    const Nearest next = outside.search(
        points.row(newest), left, [&](double* distances, Range block, Nearest* best) {
          routines.relax(distances, &to_tree[block.begin], &sources[block.begin], newest,
                         block.begin, block.size(), best);
        });
    require(next.slot >= 0, "The distances between rows are not finite.");
    taken = next.slot;
    merges.push_back({sources[taken], rows[taken], next.cost});
  }
  return merges;
}

}  // namespace fastml::cluster
