#include <algorithm>
#include <numeric>

#include "cluster/linkage/linkage.hpp"

namespace fastml::cluster {

void write_linkage_matrix(std::vector<Merge> merges, MatrixView<double> out) {
  std::ranges::stable_sort(merges, {}, &Merge::height);
  const Index leaves = out.rows + 1;
  std::vector<Index> parents(2 * leaves - 1);
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](Index node) {
    for (; parents[node] != node; node = parents[node]) parents[node] = parents[parents[node]];
    return node;
  };
  const auto size_of = [&](Index node) { return node < leaves ? 1 : out(node - leaves, 3); };
  for (Index i = 0; i < out.rows; ++i) {
    const Index a = root_of(merges[i].a), b = root_of(merges[i].b);
    parents[a] = parents[b] = leaves + i;
    out(i, 0) = std::min(a, b);
    out(i, 1) = std::max(a, b);
    out(i, 2) = merges[i].height;
    out(i, 3) = size_of(a) + size_of(b);
  }
}

}  // namespace fastml::cluster
