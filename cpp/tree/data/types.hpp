#pragma once

#include <cstdint>

#include "base/index.hpp"

namespace fastml::tree {

// Rows are moved and gathered at every node, so their numbers are kept narrow.
using Row = std::uint32_t;
inline constexpr Index kMaxRows = INT32_MAX;

// The rank of a value among the distinct values of its column.
using Code = std::uint32_t;

// A code in the high half and a position among a node's rows in the low half.
using Key = std::uint64_t;

static constexpr Key make_key(Code code, Index position) {
  return Key{code} << 32 | static_cast<Key>(position);
}
static constexpr Code code_of(Key key) { return static_cast<Code>(key >> 32); }
static constexpr Index position_of(Key key) { return static_cast<std::uint32_t>(key); }

// For a set of rows packed into bytes, lowest bit first.
static constexpr bool has_bit(const std::uint8_t* bits, Index i) {
  return bits[i >> 3] >> (i & 7) & 1;
}

// A row's whole weight above one bit for its class.
using RowTag = std::uint16_t;
inline constexpr Index kMaxTagWeight = 255;

// The lowest and the highest code among some rows.
struct CodeRange {
  Code low;
  Code high;
};

}  // namespace fastml::tree
