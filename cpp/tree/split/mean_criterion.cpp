// Squared error. With the targets centred on the node's mean, a cut that takes weight w and
// weighted sum s out of a total weight W gains s^2 W / (w (W - w)). Centring each node anew keeps
// that accurate however far the targets are from zero.
#include "tree/split/routines.hpp"
#include "tree/split/sweeps.hpp"

namespace fastml::tree {
namespace {

class MeanCriterion final : public SweepingCriterion<MeanCriterion> {
 public:
  static constexpr bool kCheapGain = true;

  MeanCriterion() { bucket_width_ = width(); }

  NodeSummary load(const Sample& sample, std::span<const Row> rows, double* value) override {
    rows_ = std::ssize(rows);
    weights_.ensure(rows_ + kPadding);
    amounts_.ensure(rows_ + kPadding);
    const NodeSummary summary = sample.targets.labels ? load_labels(sample, rows.data(), value)
                                                      : load_values(sample, rows.data(), value);
    tolerance_ = perfect_gain_ * kTolerance;
    tag_bits_ = rows_ <= lanes_.max_rows ? std::bit_width<std::uint64_t>(rows_ - 1) : 0;
    return summary;
  }

  static constexpr Index width() { return 2; }

  void add(double* bucket, Index position) const {
    using Pair [[gnu::vector_size(16)]] = double;
    *reinterpret_cast<Pair*>(bucket) += Pair{weights_[position], amounts_[position]};
  }

  struct Sweep {
    Sweep(const MeanCriterion& node, Buffer<double>&) : node(node) {}

    void take(Index position) {
      weight += node.weights_[position];
      sum += node.amounts_[position];
    }
    void take(const double* bucket) {
      weight += bucket[0];
      sum += bucket[1];
    }
    double gain() const { return sum * sum * node.weight_ / (weight * node.rest_of(weight)); }
    std::pair<double, double> predictions() const {
      const double shift = sum / node.value_scale_;
      return {node.mean_ + shift / weight, node.mean_ - shift / node.rest_of(weight)};
    }

    const MeanCriterion& node;
    double weight = 0, sum = 0;
  };

  void sweep_flag(const std::uint64_t* words, int bit, Pass pass, Contest& contest,
                  SweepScratch& scratch) const override {
    sweep_flag_sums(routines_.sum_flagged(words, bit, weights_.data(), amounts_.data(), rows_),
                    pass, contest, scratch);
  }

  bool has_flag_sums() const override { return true; }

  void sum_flag_run(const std::uint64_t* words, int first_bit, const Row* rows,
                    FlagSums* sums) const override {
    routines_.sum_flag_run(words, first_bit, rows, weights_.data(), amounts_.data(), rows_, sums);
  }

  void sweep_flag_sums(FlagSums sums, Pass pass, Contest& contest,
                       SweepScratch& scratch) const override {
    Sweep sweep(*this, scratch.state);
    sweep.weight = sums.weight;
    sweep.sum = sums.sum;
    if (const double gain = sweep.gain(); gain > contest.to_beat) {
      offer(sweep, gain, 0, sums.rows, pass, contest);
    }
  }

  void sweep_lanes(const LaneNode& node, const float* keys, int columns,
                   LaneCuts& cuts) const override {
    lanes_.sweep_means(node, keys, columns, weights_.data(), amounts_.data(), cuts);
  }

 private:
  NodeSummary load_values(const Sample& sample, const Row* rows, double* value) {
    double* weights = weights_.data();
    double* amounts = amounts_.data();
    const double origin = sample.targets.values[rows[0]];
    struct Sums {
      double weight = 0, sum = 0, spread = 0;
    };
    const auto read = [=, &sample](Range range, int) {
      Sums own;
      for (Index i = range.begin; i < range.end; ++i) {
        const double w = sample.weights[rows[i]], offset = sample.targets.values[rows[i]] - origin;
        weights[i] = w;
        amounts[i] = offset;
        own = {own.weight + w, own.sum + w * offset, std::max(own.spread, std::abs(offset))};
      }
      return own;
    };
    const auto [weight, sum, spread] = sum_over_node(rows_, read, [](Sums& a, const Sums& b) {
      a = {a.weight + b.weight, a.sum + b.sum, std::max(a.spread, b.spread)};
    });
    const double mean_offset = sum / weight;
    *value = mean_ = origin + mean_offset;
    if (spread == 0) return {weight, 0, true};

    set_weight(weight);
    const double weight_scale = weight_scale_, value_scale = value_scale_ = scale_for(spread);
    const auto centre = [=](Range range, int) {
      double squares = 0;
      for (Index i = range.begin; i < range.end; ++i) {
        const double w = weights[i] * weight_scale,
                     centred = (amounts[i] - mean_offset) * value_scale;
        weights[i] = w;
        amounts[i] = w * centred;
        squares += w * centred * centred;
      }
      return squares;
    };
    const double squares = sum_over_node(rows_, centre, [](double& a, double b) { a += b; });
    perfect_gain_ = squares;
    gain_unit_ = 1 / weight_scale / value_scale / value_scale;
    return {weight, squares / weight_ / value_scale / value_scale, false};
  }

  NodeSummary load_labels(const Sample& sample, const Row* rows, double* value) {
    double* weights = weights_.data();
    double* amounts = amounts_.data();
    using Sums = std::pair<double, double>;
    const auto read = [=, &sample](Range range, int) {
      double zeros = 0, ones = 0;
      for (Index i = range.begin; i < range.end; ++i) {
        const double w = sample.weights[rows[i]], of_one = w * sample.targets.labels[rows[i]];
        weights[i] = w;
        amounts[i] = of_one;
        zeros += w - of_one;
        ones += of_one;
      }
      return Sums{zeros, ones};
    };
    const auto [zeros, ones] = sum_over_node(
        rows_, read, [](Sums& a, const Sums& b) { a = {a.first + b.first, a.second + b.second}; });
    const double weight = zeros + ones, q = zeros / weight, p = ones / weight;
    value[0] = q;
    value[1] = mean_ = p;
    if (zeros == 0 || ones == 0) return {weight, 0, true};

    set_weight(weight);
    const double weight_scale = weight_scale_;
    for_node_blocks(rows_, [=](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i) {
        const double w = weights[i] * weight_scale, of_one = amounts[i] * weight_scale;
        weights[i] = w;
        amounts[i] = of_one * q - (w - of_one) * p;
      }
    });
    perfect_gain_ = weight_ * p * q;
    gain_unit_ = 2 / weight_scale;
    return {weight, 2 * p * q, false};
  }

  const Routines& routines_ = simd::routines<Routines>();
  // Per row: its weight, and that times its centred target.
  Buffer<double> weights_, amounts_;
  double mean_ = 0, value_scale_ = 1;
};

}  // namespace

std::unique_ptr<Criterion> make_mean_criterion() { return std::make_unique<MeanCriterion>(); }

}  // namespace fastml::tree
