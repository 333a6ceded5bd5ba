#include "cluster/boxes.hpp"

#include "simd/vector.hpp"

namespace fastml::cluster {
namespace {

using namespace simd;
using V = Vec<double>;
constexpr int kWidth = kLanes<double>;

// Squared distances that differ by more than this, relative to `size`, are in the same order
// however they are summed.
FASTML_INLINE V margin(V size, Index features) {
  return size * ((features + 8) * 0x1p-48) + 0x1p-1000;
}

FASTML_INLINE V positions() {
  V lanes;
  for (int lane = 0; lane < kWidth; ++lane) lanes[lane] = lane;
  return lanes;
}

Index nearest_to_middle(const Candidates& given, const double* box, Index features) {
  V least = broadcast(kInfinity<double>), best = {};
  for (Index at = 0; at < given.count; at += kWidth) {
    V squares = {};
    for (Index j = 0; j < features; ++j) {
      const V step = load(given.lines + j * given.stride + at) - (box[j] + box[features + j]) / 2;
      squares += step * step;
    }
    const V here = positions() + static_cast<double>(at);
    const auto is_nearer = (squares < least) & (here < static_cast<double>(given.count));
    best = is_nearer ? here : best;
    least = is_nearer ? squares : least;
  }
  return reduce_max(least == reduce_min(least) ? best : V{});
}

// The difference of two squared distances is linear, so it is least at a corner of the box.
Index filter(const Candidates& from, const double* box, Index features, const Candidates& to) {
  const Candidates given = from, kept = to;
  const double* best = given.lines + nearest_to_middle(given, box, features);
  double farthest = 0;
  for (Index j = 0; j < features; ++j) {
    const double value = best[j * given.stride],
                 step = max(value - box[j], box[features + j] - value);
    farthest += step * step;
  }
  Index count = 0;
  for (Index at = 0; at < given.count; at += kWidth) {
    V own = {}, rival = {};
    for (Index j = 0; j < features; ++j) {
      const V values = load(given.lines + j * given.stride + at);
      const double other = best[j * given.stride];
      const V corner = values > other ? broadcast(box[features + j]) : broadcast(box[j]);
      own += (values - corner) * (values - corner);
      rival += (other - corner) * (other - corner);
    }
    const unsigned listed = (1u << min<Index>(kWidth, given.count - at)) - 1;
    unsigned bits = listed & less_equal_bits(own, rival + margin(own + farthest, features));
    for (; bits; bits &= bits - 1, ++count) {
      const double* source = given.lines + at + __builtin_ctz(bits);
      for (Index j = 0; j <= features; ++j) {
        kept.lines[j * kept.stride + count] = source[j * given.stride];
      }
    }
  }
  return count;
}

template <class T>
bool label(const Candidates& from, const T* columns, Index stride, Index features, Index count,
           std::int32_t* labels) {
  constexpr int kInStep = kListPadding / kWidth;
  const Candidates candidates = from;
  bool are_clear = true;
  for (Index first = 0; first < count; first += kListPadding) {
    V least[kInStep], second[kInStep], best[kInStep] = {};
    for (int v = 0; v < kInStep; ++v) least[v] = second[v] = broadcast(kInfinity<double>);
    for (Index c = 0; c < candidates.count; ++c) {
      V squares[kInStep] = {};
      for (Index j = 0; j < features; ++j) {
        for (int v = 0; v < kInStep; ++v) {
          const V step = load_as<double>(columns + j * stride + first + v * kWidth) -
                         candidates.lines[j * candidates.stride + c];
          squares[v] += step * step;
        }
      }
      const V number = broadcast(candidates.lines[features * candidates.stride + c]);
      for (int v = 0; v < kInStep; ++v) {
        best[v] = squares[v] < least[v] ? number : best[v];
        second[v] = min(second[v], max(least[v], squares[v]));
        least[v] = min(least[v], squares[v]);
      }
    }
    double found[kListPadding];
    for (int v = 0; v < kInStep; ++v) {
      const auto is_clear = second[v] > least[v] + margin(least[v], features);
      store(found + v * kWidth, is_clear ? best[v] : broadcast<double>(kCloseCall));
    }
    for (Index at = 0; at < min(kListPadding, count - first); ++at) {
      labels[first + at] = found[at];
      are_clear &= labels[first + at] != kCloseCall;
    }
  }
  return are_clear;
}

}  // namespace

constinit const BoxTable BoxTable::FASTML_SIMD_LEVEL{
    {{filter, label<float>}, {filter, label<double>}}};

}  // namespace fastml::cluster
