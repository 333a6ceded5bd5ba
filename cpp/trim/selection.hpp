// The `count` smallest of n losses in linear time, by radix selection.
//
// The bits of a non-negative double, read as an integer, order as its value does. A pass counts
// the next digit of the values that share the digits found so far; the counts of separate parts
// of the data add up, so the passes spread over threads and over machines alike.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/index.hpp"

namespace fastml::trim {

// 2,048 counters fit the first-level cache, and a double's exponent is exactly one digit.
inline constexpr int kDigitBits = 11;
// Signs are ignored, and NaN ranks above infinity.
inline constexpr int kKeyBits = 63;

// The leading `length` bits of a key; the other bits are zero.
struct Prefix {
  std::uint64_t bits = 0;
  int length = 0;
};

// How many of the losses that start with `prefix` have each value of the next digit.
std::vector<Index> count_digits(std::span<const double> losses, Prefix prefix);

// Marks the `count` smallest losses, with ties going to the lowest index, and returns their sum.
double select_smallest(std::span<const double> losses, Index count, std::span<bool> selected);

}  // namespace fastml::trim
