// The pairwise engine: compares every query with every reference row, one cache-sized tile at a
// time. What is kept of a tile (the top k, the argmin, a kernel row) is up to its consumer.
#pragma once

#include <algorithm>

#include "pairwise/packed_rows.hpp"

namespace fastml::pairwise {

// A block of this many queries reuses each reference panel often enough to hide loading it.
inline constexpr Index kQueryBlock = 16 * simd::kTileRows;
// With kQueryBlock rows, a tile stays in the second-level cache until it is consumed.
inline constexpr Index kReferenceBlock = 4 * simd::kPanelMultiple;

template <class T>
struct Tile {
  Range queries;
  Range references;
  MatrixView<T> values;  // a consumer may overwrite them
};

// Calls consume(tile, worker) for all tiles. The tiles of one block of queries go to one worker,
// in order of reference, so a consumer can keep state per query without locks.
template <class T, class Consume>
void scan(Fold fold, MatrixView<const T> queries, const PackedRows<T>& references, int threads,
          const Consume& consume) {
  PerWorker<Buffer<T>> tiles(threads, std::min(kQueryBlock, queries.rows) * kReferenceBlock);
  parallel_blocks(queries.rows, kQueryBlock, threads, [&](Range block, int worker) {
    for (Index first = 0; first < references.rows(); first += kReferenceBlock) {
      check_cancelled();
      const Range range{first, std::min(references.rows(), first + kReferenceBlock)};
      const MatrixView<T> values{tiles[worker].data(), block.size(), range.size(), kReferenceBlock};
      references.fold(fold, queries.row_range(block), range, values);
      consume(Tile<T>{block, range, values}, worker);
    }
  });
}

}  // namespace fastml::pairwise
