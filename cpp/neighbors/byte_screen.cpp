// Vectors are divided by a step, clamped to a byte's range and rounded. Clamping moves no two
// apart, and how far rounding moves each is measured, so by the triangle inequality
//
//   |bytes(q) - bytes(x)| <= |q - x| / step + error(q) + the largest error of a row.
//
// The scores are those of the float screen, but their dot products are exact.
#include <atomic>
#include <cstring>

#include "neighbors/byte_tile.hpp"
#include "neighbors/screen.hpp"
#include "neighbors/sketch.hpp"

namespace fastml::neighbors {
namespace {

using simd::kByteGroup;
using simd::kBytePanelRows;

static_assert(kBytePanelRows == simd::kPanelMultiple);

// Sums of this many products of bytes fit in 32 bits.
constexpr Index kLongestVector = 1 << 15;

class ByteScreen final : public Screen {
 public:
  ByteScreen(Index rows, Index depth, double step)
      : rows_(rows),
        padded_depth_(round_up(depth, kByteGroup)),
        scale_(static_cast<float>(std::clamp(1 / step, 0x1p-60, 0x1p60))),
        offsets_(round_up(rows, kBytePanelRows), 0.0f),
        panels_(offsets_.size() * padded_depth_) {}

  void set_rows(Range block, MatrixView<const float> vectors) override {
    std::uint8_t* panel = &panels_[block.begin * padded_depth_];
    std::fill_n(panel, kBytePanelRows * padded_depth_, 0);
    Buffer<std::int8_t> bytes(padded_depth_, 0);
    double largest = 0;
    for (Index i = 0; i < block.size(); ++i) {
      const auto rounded = routines_.round(vectors.row(i), vectors.cols, scale_, bytes.data());
      offsets_[block.begin + i] = static_cast<float>(rounded.squares) / 2;
      largest = std::max(largest, error_of(rounded));
      for (Index k = 0; k < padded_depth_; k += kByteGroup) {
        std::uint32_t group;
        std::memcpy(&group, &bytes[k], sizeof group);
        group ^= simd::kByteBias * 0x01010101u;
        std::memcpy(panel + k * kBytePanelRows + i * kByteGroup, &group, sizeof group);
      }
    }
    for (double seen = row_error_; seen < largest;) row_error_.compare_exchange_weak(seen, largest);
  }

  void prepare(MatrixView<float> vectors, PreparedQueries& queries) const override {
    const Index padded_rows = round_up(vectors.rows, simd::kByteTileQueries);
    queries.vectors = vectors;
    queries.bytes.assign(padded_rows * padded_depth_, 0);
    queries.corrections.assign(padded_rows, 0);
    queries.norms.resize(vectors.rows);
    queries.errors.resize(vectors.rows);
    for (Index i = 0; i < vectors.rows; ++i) {
      const auto rounded =
          routines_.round(vectors.row(i), vectors.cols, -scale_, &queries.bytes[i * padded_depth_]);
      queries.corrections[i] = -simd::kByteBias * rounded.sum;
      queries.norms[i] = std::sqrt(static_cast<double>(rounded.squares));
      queries.errors[i] = error_of(rounded) + row_error_;
    }
  }

  void scan(const PreparedQueries& queries, const Consume& consume) const override {
    constexpr Index kWidth = pairwise::kReferenceBlock;
    const Index count = queries.vectors.rows, padded_count = std::ssize(queries.corrections);
    Buffer<float> values(padded_count * kWidth);
    for (Index first = 0; first < rows_; first += kWidth) {
      check_cancelled();
      const Range range{first, std::min(rows_, first + kWidth)};
      routines_.dot({.queries = padded_count,
                     .panels = ceil_div(range.size(), kBytePanelRows),
                     .groups = padded_depth_ / kByteGroup,
                     .query_bytes = queries.bytes.data(),
                     .corrections = queries.corrections.data(),
                     .row_bytes = &panels_[first * padded_depth_],
                     .out = values.data(),
                     .out_stride = kWidth});
      consume({{0, count}, range, {values.data(), count, range.size(), kWidth}}, &offsets_[first]);
    }
  }

  float limit(const PreparedQueries& queries, Index query, double reach) const override {
    const double widest = reach * scale_ + queries.errors[query];
    const double norm = queries.norms[query], longest = norm + widest;
    // The last term covers turning the two integers into floats and adding them.
    return float_above((widest * widest - norm * norm) / 2 + 4 * kFloatUnit * longest * longest);
  }

 private:
  // With the rounding of the scaled vector, and of the sum of squares.
  double error_of(simd::ByteTable::Rounded rounded) const {
    return std::sqrt(rounded.squared_error * (1 + sum_error_)) +
           2 * kFloatUnit * simd::kLargestByte * std::sqrt(1.0 * padded_depth_);
  }

  const simd::ByteTable& routines_ = simd::routines<simd::ByteTable>();
  Index rows_;
  Index padded_depth_;
  double sum_error_ = float_sum_error(padded_depth_);
  float scale_;
  Buffer<float> offsets_;
  Buffer<std::uint8_t> panels_;
  std::atomic<double> row_error_{0};
};

}  // namespace

bool can_screen_bytes(Index depth) {
  return simd::active_level() >= simd::Level::avx512_vnni && depth <= kLongestVector;
}

std::unique_ptr<Screen> byte_screen(Index rows, Index depth, double step) {
  return std::make_unique<ByteScreen>(rows, depth, step);
}

}  // namespace fastml::neighbors
