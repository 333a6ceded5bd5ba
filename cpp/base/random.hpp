// SplitMix64 (Steele, Lea and Flood 2014). The distributions are written out because those of
// <random> differ between standard libraries.
#pragma once

#include <cstdint>
#include <utility>

#include "base/index.hpp"

namespace fastml {

// Give each work item (a tree, a restart, a row) its own stream, never each thread.
class RandomStream {
 public:
  explicit RandomStream(std::uint64_t seed, std::uint64_t item = 0)
      : state_(mix(mix(seed + kGoldenGamma) ^ mix(item))) {}

  std::uint64_t bits() { return mix(state_ += kGoldenGamma); }

  // As this many calls of bits() would, so that threads can share one stream.
  void skip(Index calls) { state_ += calls * kGoldenGamma; }

  // Uniform on [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

  // Uniform on 0 .. bound - 1, with a bias below bound / 2^64.
  Index below(Index bound) {
    return static_cast<Index>((static_cast<__uint128_t>(bits()) * bound) >> 64);
  }

  template <class T>
  void shuffle(T* values, Index count) {
    for (Index i = count - 1; i > 0; --i) std::swap(values[i], values[below(i + 1)]);
  }

 private:
  static constexpr std::uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;

  static std::uint64_t mix(std::uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  std::uint64_t state_;
};

}  // namespace fastml
