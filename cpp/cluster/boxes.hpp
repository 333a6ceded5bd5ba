// The vector routines of the filtering method (Kanungo et al. 2002), for rows of few columns.
//
// The rows lie in the boxes of a k-d tree. A box inherits its parent's candidates, the centres that
// may be nearest to one of its rows, and drops each that is farther than another from every point
// of the box. A box with one candidate is settled whole; in a leaf, rows meet the few that remain.
#pragma once

#include <cstdint>

#include "base/index.hpp"
#include "simd/dispatch.hpp"

namespace fastml::cluster {

// Lists are padded to a multiple of this, which is a whole number of vectors at every level.
inline constexpr Index kListPadding = 8;
// The label of a row whose two nearest centres differ by no more than rounding.
inline constexpr std::int32_t kCloseCall = -1;

// Centres by ascending number. Line j < features holds their values in column j, and one more line
// their numbers. Whatever pads a line is readable, and is ignored.
struct Candidates {
  double* lines;
  Index stride;
  Index count;
};

template <class T>
struct BoxRoutines {
  // Copies to `kept`, whose stride is set, the candidates that the box leaves. The box is its lows
  // and then its highs. Returns their number.
  Index (*filter)(const Candidates& given, const double* box, Index features,
                  const Candidates& kept);

  // Labels `count` rows, which are stored column by column and padded. Returns whether all calls
  // were clear.
  bool (*label)(const Candidates& candidates, const T* columns, Index stride, Index features,
                Index count, std::int32_t* labels);
};

struct BoxTable : simd::PerType<BoxRoutines> {
  static const BoxTable baseline, avx2, avx512;
};

}  // namespace fastml::cluster
