#include "pairwise/termwise/terms.hpp"

#include "simd/vector.hpp"

namespace fastml::simd {
namespace {

using Wide = Vec<double>;
constexpr int kVectors = kTermPanelRows / kLanes<double>;

// A sum of terms, and the number of columns that it is over.
struct Tally {
  Wide sum;
  Wide count;
};

FASTML_INLINE Wide where(MaskOf<Wide> holds, Wide value) {
  return (Wide)((MaskOf<Wide>)value & holds);
}

template <class Add, class Finish>
FASTML_INLINE void fold_panel(const double* row, const double* panel, Index depth, double* out,
                              Add add, Finish finish) {
  Tally tallies[kVectors] = {};
  for (Index k = 0; k < depth; ++k, panel += kTermPanelRows) {
    const Wide x = broadcast(row[k]);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) add(tallies[v], x, load(panel + v * kLanes<double>));
  }
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) store(out + v * kLanes<double>, finish(tallies[v]));
}

void fold(Terms terms, const double* row, const double* panel, Index depth, double* out) {
  const Wide zero{}, one = broadcast(1.0), width = broadcast(static_cast<double>(depth));
  switch (terms) {
    case Terms::chi2:
      return fold_panel(
          row, panel, depth, out,
          [&](Tally& t, Wide x, Wide y) { t.sum += where(x != y, (x - y) / (x + y)) * (x - y); },
          [](Tally t) { return t.sum; });
    case Terms::hamming:
      return fold_panel(
          row, panel, depth, out, [&](Tally& t, Wide x, Wide y) { t.sum += where(x != y, one); },
          [&](Tally t) { return t.sum / width; });
    case Terms::jaccard:
      return fold_panel(
          row, panel, depth, out,
          [&](Tally& t, Wide x, Wide y) {
            t.sum += where((x != zero) ^ (y != zero), one);
            t.count += where((x != zero) | (y != zero), one);
          },
          [&](Tally t) { return t.sum / max(t.count, one); });
    case Terms::nan_squared_distance:
      return fold_panel(
          row, panel, depth, out,
          [&](Tally& t, Wide x, Wide y) {
            const Wide difference = x - y;
            const MaskOf<Wide> is_number = difference == difference;
            t.sum += where(is_number, difference * difference);
            t.count += where(is_number, one);
          },
          [&](Tally t) { return t.sum / (t.count / width); });
  }
}

}  // namespace

constinit const TermTable TermTable::FASTML_SIMD_LEVEL{simd::fold};

}  // namespace fastml::simd
