// Gini impurity on two classes with whole weights, in tallies.
#include <array>

#include "tree/split/sweeps.hpp"

namespace fastml::tree {
namespace {

// Up to this many rows, a vector of columns is searched sooner in lanes.
constexpr Index kMaxLaneRows = 64;
constexpr Index kMinLaneColumns = 5;

constexpr auto kTallyOfTag = [] {
  std::array<Tally, 2 * kMaxTagWeight + 2> tallies{};
  for (Tally tag = 0; tag < tallies.size(); ++tag) {
    tallies[tag] = (Tally{1} << kTallyBits | tag / 2 * (tag % 2)) << kTallyBits | tag / 2;
  }
  return tallies;
}();
static_assert(kNodeBlock * kMaxTagWeight <= kMaxTallyWeight);

class TallyCriterion final : public SweepingCriterion<TallyCriterion> {
 public:
  static constexpr bool kCheapGain = true;

  explicit TallyCriterion(Index max_columns)
      : lane_rows_(max_columns < kMinLaneColumns ? 0 : std::min(kMaxLaneRows, lanes_.max_rows)) {}

  NodeSummary load(const Sample& sample, std::span<const Row> rows, double* value) override {
    rows_ = std::ssize(rows);
    tallies_.ensure(rows_ + kPadding);
    const Sums sums = read_rows(sample.tags, rows);
    tally_node_.tallies = sums.weight <= kMaxTallyWeight ? tallies_.data() : nullptr;
    if (!tally_node_.tallies) return {};

    const double weight = weight_ = sums.weight, ones = totals_[1] = ones_of(sums.total);
    const double zeros = totals_[0] = weight - ones, q = zeros / weight, p = ones / weight;
    value[0] = q;
    value[1] = p;
    perfect_gain_ = 2 * weight * p * q;
    tolerance_ = weight * kTolerance;
    tally_node_ = {tallies_.data(), sums.total, 2 / weight, tolerance_};
    tag_bits_ = 0;
    if (rows_ <= lane_rows_ && zeros > 0 && ones > 0) tag_for_lanes(sample.tags, rows);
    return {weight, 2 * p * q, zeros == 0 || ones == 0};
  }

  void sweep_lanes(const LaneNode& node, const float* keys, int, LaneCuts& cuts) const override {
    lanes_.sweep_classes(node, keys, totals_, 2, cuts);
  }

  struct Sweep {
    Sweep(const TallyCriterion& node, Buffer<double>&) : node(node) {}

    void take(Index position) {
      taken += node.tallies_[position];
      weight = weight_of(taken);
    }
    double gain() const {
      const double excess = ones_of(taken) * node.weight_ - weight * node.totals_[1];
      return node.tally_node_.scale * excess * excess / (weight * node.rest_of(weight));
    }
    std::pair<double, double> predictions() const {
      return {ones_of(taken) / weight, (node.totals_[1] - ones_of(taken)) / node.rest_of(weight)};
    }

    const TallyCriterion& node;
    Tally taken = 0;
    double weight = 0;
  };

 private:
  struct Sums {
    // Right only if the weight is at most kMaxTallyWeight.
    Tally total;
    Index weight;
  };

  Sums read_rows(const RowTag* tags, std::span<const Row> rows) {
    Tally* tallies = tallies_.data();
    const auto read = [=](Range range, int) {
      Tally total = 0;
#pragma GCC unroll 4
      for (Index i = range.begin; i < range.end; ++i)
        total += tallies[i] = kTallyOfTag[tags[rows[i]]];
      return Sums{total, weight_of(total)};
    };
    return sum_over_node(rows_, read, [](Sums& left, const Sums& right) {
      left = {left.total + right.total, left.weight + right.weight};
    });
  }

  void tag_for_lanes(const RowTag* tags, std::span<const Row> rows) {
    static_assert(kMaxLaneRows * kMaxTagWeight <= kMaxWholeWeight);
    tags_.ensure(kMaxLaneRows);
    std::uint32_t used = 0, *own = tags_.data();
    for (const Row row : rows) used |= * own++ = tags[row] / 2 << kLabelBits | tags[row] % 2;
    tag_bits_ = std::bit_width(used);
  }

  Index lane_rows_;
  Buffer<Tally> tallies_;
  double totals_[2] = {};
};

}  // namespace

std::unique_ptr<Criterion> make_tally_criterion(Index max_columns) {
  return std::make_unique<TallyCriterion>(max_columns);
}

}  // namespace fastml::tree
