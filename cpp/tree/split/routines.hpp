// The vector routines of the split search.
#pragma once

#include "simd/dispatch.hpp"
#include "tree/data/types.hpp"

namespace fastml::tree {

// The arrays that these routines read must be readable this far past their ends.
inline constexpr Index kPadding = 16;

inline constexpr int kSmallSortPositionBits = 7;
inline constexpr Code kSmallSortCodes = Code{1} << (30 - kSmallSortPositionBits);

struct FlagSums {
  double weight;
  double sum;
  Index rows;
};

// Adjacent flags whose sums fit in the registers together.
inline constexpr int kFlagRun = 16;

// Rows go left if their code is at most `cut`, or equals `also_left`.
struct Sides {
  Code cut, also_left;
};

struct Parting {
  Index left_rows;
  // A row of the highest code up to the cut, and one of the lowest code after it. Each is a Key of
  // the row and code - cut - 1, in which the codes up to the cut wrap around to the top.
  Key below, above;
};

struct Routines {
  // The most codes for which sort_small beats a radix sort.
  Index small_sort_limit;
  // Writes make_key(codes[i], i) in ascending order. Codes lie in [low, low + kSmallSortCodes).
  void (*sort_small)(const Code* codes, Index count, Code low, Key* sorted);
  CodeRange (*range_of)(const Code* codes, Index count);
  // Writes the positions of the codes that lie in a range, and garbage to the padding.
  void (*list_within)(const Code* codes, Index count, CodeRange range, std::uint32_t* positions);
  // places[i] = the number of keys below keys[i]. It writes garbage to the padding.
  void (*rank_distinct)(const double* keys, Index count, std::uint32_t* places);
  // Copies each row to one of two arrays, in order, and garbage to their paddings.
  Parting (*part_rows)(const Row* rows, const Code* codes, Index count, Sides sides, Row* left,
                       Row* right);
  // codes[i] = this bit of words[i], flipped if `common` is 1.
  void (*read_flag)(const std::uint64_t* words, int bit, Code common, Index count, Code* codes);
  // Totals over the rows whose word has this bit. The words' padding must be zero.
  FlagSums (*sum_flagged)(const std::uint64_t* words, int bit, const double* weights,
                          const double* amounts, Index count);
  // The same for each of the kFlagRun bits from `first_bit` on in words[rows[i]].
  void (*sum_flag_run)(const std::uint64_t* words, int first_bit, const Row* rows,
                       const double* weights, const double* amounts, Index count, FlagSums* sums);

  static const Routines baseline, avx2, avx512;
};

}  // namespace fastml::tree
