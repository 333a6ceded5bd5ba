#include "cluster/linkage/nearest.hpp"

#include "simd/vector.hpp"

namespace fastml::cluster {
namespace {

using namespace simd;

constexpr int kWide = kLanes<double>;

FASTML_INLINE void keep_first(const double* values, Vec<double> least, Index first, Nearest* best) {
  const double cost = reduce_min(least);
  if (!(cost < best->cost)) return;
  Index i = 0;
  unsigned bits;
  while (!(bits = less_equal_bits(load(values + i), broadcast(cost)))) i += kWide;
  best->cost = cost;
  best->slot = first + i + __builtin_ctz(bits);
}

void ward_costs(double* distances, const double* inverse_sizes, double own, Index first,
                Index count, Nearest* best) {
  Vec<double> least = broadcast(kInfinity<double>);
  for (Index i = 0; i < count; i += kWide) {
    const Vec<double> costs = load(distances + i) / (own + load(inverse_sizes + i));
    store(distances + i, costs);
    least = min(costs, least);
  }
  keep_first(distances, least, first, best);
}

void relax_edges(const double* distances, double* to_tree, Index* sources, Index source,
                 Index first, Index count, Nearest* best) {
  Vec<double> least = broadcast(kInfinity<double>);
  for (Index i = 0; i < count; i += kWide) {
    const Vec<double> offered = load(distances + i), held = load(to_tree + i);
    store(sources + i, offered < held ? broadcast(source) : load(sources + i));
    store(to_tree + i, min(offered, held));
    least = min(min(offered, held), least);
  }
  keep_first(to_tree, least, first, best);
}

}  // namespace

constinit const NearestTable NearestTable::FASTML_SIMD_LEVEL{ward_costs, relax_edges};

}  // namespace fastml::cluster
