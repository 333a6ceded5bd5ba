// Gini impurity and entropy on one output. A node renumbers the classes that it holds, and taking
// a row updates the gain's sums in constant time, whatever their number.
#include <array>
#include <numbers>

#include "tree/split/sweeps.hpp"

namespace fastml::tree {
namespace {

template <class Derived>
class ClassCriterion : public SweepingCriterion<Derived> {
 public:
  Index width() const { return this->bucket_width_; }

  void add(double* bucket, Index position) const {
    bucket[labels_[position]] += weights_[position];
  }

 protected:
  // Returns the node's weight.
  double load_classes(const Sample& sample, std::span<const Row> rows, double* shares) {
    const Index count = this->rows_ = std::ssize(rows), classes = sample.targets.width;
    weights_.ensure(count);
    labels_.ensure(count);
    std::fill_n(shares, classes, 0.0);
    double weight = 0;
    const auto read = [&](Range range, double* sums) {
      for (Index i = range.begin; i < range.end; ++i) {
        const double w = weights_[i] = sample.weights[rows[i]];
        sums[labels_[i] = sample.targets.labels[rows[i]]] += w;
      }
    };
    if (count <= kNodeBlock) {
      read({0, count}, shares);
    } else {
      using Sums = std::vector<double>;
      const auto summarise = [&](Range range, int) {
        Sums sums(classes);
        read(range, sums.data());
        return sums;
      };
      const auto add = [](Sums& a, const Sums& b) {
        std::ranges::transform(a, b, a.begin(), std::plus{});
      };
      std::ranges::copy(sum_over_node(count, summarise, add), shares);
    }
    for (Index k = 0; k < classes; ++k) weight += shares[k];
    this->set_weight(weight);

    totals_.ensure(classes);
    renumbered_.ensure(classes);
    std::int32_t present = 0;
    for (Index k = 0; k < classes; ++k) {
      totals_[present] = shares[k] * this->weight_scale_;
      renumbered_[k] = present;
      present += shares[k] > 0;
      shares[k] /= weight;
    }
    this->bucket_width_ = present;
    this->tolerance_ = this->weight_ * Criterion::kTolerance;
    if (present == 1) return weight;
    for_node_blocks(count, [&](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i) {
        labels_[i] = renumbered_[labels_[i]];
        weights_[i] *= this->weight_scale_;
      }
    });
    return weight;
  }

  // The share of the second of two classes on each side.
  std::pair<double, double> shares_of_second(const double* taken, double weight) const {
    return {taken[1] / weight, (totals_[1] - taken[1]) / this->rest_of(weight)};
  }

  Buffer<double> weights_, totals_;
  Buffer<std::int32_t> labels_, renumbered_;
};

// weight * impurity = weight - (sum of squared class weights) / weight.
class GiniCriterion final : public ClassCriterion<GiniCriterion> {
 public:
  static constexpr bool kCheapGain = true;

  NodeSummary load(const Sample& sample, std::span<const Row> rows, double* value) override {
    const double weight = load_classes(sample, rows, value);
    if (width() == 1) return {weight, 0, true};
    squares_ = 0;
    for (Index k = 0; k < width(); ++k) squares_ += totals_[k] * totals_[k];
    purity_ = squares_ / weight_;
    light_weight_ = weight_ * kLightShare;
    perfect_gain_ = weight_ - purity_;
    gain_unit_ = 1 / weight_scale_;
    tag_rows();
    return {weight, perfect_gain_ / weight_, false};
  }

  void sweep_lanes(const LaneNode& node, const float* keys, int, LaneCuts& cuts) const override {
    lanes_.sweep_classes(node, keys, totals_.data(), static_cast<int>(width()), cuts);
  }

  struct Sweep {
    Sweep(const GiniCriterion& node, Buffer<double>& state) : node(node) {
      state.ensure(node.totals_.size());
      taken = state.data();
      std::fill_n(taken, node.width(), 0.0);
    }

    void take(Index position) { take(node.labels_[position], node.weights_[position]); }
    void take(const double* bucket) {
      double added = 0, new_squares = 0, new_overlap = 0;
      for (Index k = 0, width = node.width(); k < width; ++k) {
        const double now = taken[k] += bucket[k];
        added += bucket[k];
        new_squares += now * now;
        new_overlap += now * node.totals_[k];
      }
      weight += added;
      squares = new_squares;
      overlap = new_overlap;
    }
    void take(Index label, double w) {
      const double before = taken[label], now = before + w;
      taken[label] = now;
      weight += w;
      squares += w * (before + now);
      overlap += w * node.totals_[label];
    }
    double gain() const {
      const double rest = node.rest_of(weight);
      double rest_squares = node.squares_ - 2 * overlap + squares;
      if (rest < node.light_weight_) [[unlikely]] {
        rest_squares = 0;
        for (Index k = 0; k < node.width(); ++k) {
          rest_squares += (node.totals_[k] - taken[k]) * (node.totals_[k] - taken[k]);
        }
      }
      const double purity = (squares * rest + rest_squares * weight) / (weight * rest);
      // The bound always holds, and matters when rounding swamps a tiny side.
      return std::min(purity - node.purity_, 2 * std::min(weight, rest));
    }
    std::pair<double, double> predictions() const { return node.shares_of_second(taken, weight); }

    const GiniCriterion& node;
    double* taken;
    // The sums over classes of taken, taken^2 and taken * total.
    double weight = 0, squares = 0, overlap = 0;
  };

 private:
  // The squares of a side this light would be lost in the rounding of the node's.
  static constexpr double kLightShare = 0x1p-10;

  // Lanes count in integers, so they take only whole weights, such as a bootstrap's.
  void tag_rows() {
    tag_bits_ = 0;
    if (rows_ > lanes_.max_rows || weight_ > kMaxWholeWeight || width() > 1 << kLabelBits) return;
    tags_.ensure(rows_);
    std::uint32_t used = 0;
    for (Index i = 0; i < rows_; ++i) {
      const auto whole = static_cast<std::uint32_t>(weights_[i]);
      if (whole != weights_[i]) return;
      used |= tags_[i] = whole << kLabelBits | labels_[i];
    }
    tag_bits_ = std::bit_width(used);
  }

  double squares_ = 0, purity_ = 0, light_weight_ = 0;
};

// x ln x, from a table for the small whole numbers that counts of rows are.
class XLogX {
 public:
  XLogX() {
    for (int i = 1; i < kSize; ++i) table_[i] = i * std::log(i);
  }

  double operator()(double x) const {
    const int whole = static_cast<int>(std::clamp<double>(x, 0, kSize - 1));
    if (whole == x) [[likely]] {
      return table_[whole];
    }
    return x > 0 ? x * std::log(x) : 0;
  }

 private:
  static constexpr int kSize = 1 << 13;
  std::array<double, kSize> table_{};
};

// weight * impurity = f(weight) - sum of f(class weight), with f(x) = x ln x.
class EntropyCriterion final : public ClassCriterion<EntropyCriterion> {
 public:
  static constexpr bool kCheapGain = false;

  explicit EntropyCriterion(const XLogX& f) : f_(f) {}

  NodeSummary load(const Sample& sample, std::span<const Row> rows, double* value) override {
    const double weight = load_classes(sample, rows, value);
    if (width() == 1) return {weight, 0, true};
    terms_.ensure(sample.targets.width);
    perfect_gain_ = whole_ = f_(weight_);
    for (Index k = 0; k < width(); ++k) perfect_gain_ -= terms_[k] = f_(totals_[k]);
    gain_unit_ = std::numbers::log2e / weight_scale_;
    return {weight, perfect_gain_ * std::numbers::log2e / weight_, false};
  }

  struct Sweep {
    Sweep(const EntropyCriterion& node, Buffer<double>& state) : node(node) {
      state.ensure(2 * node.totals_.size());
      taken = state.data();
      terms = taken + node.width();
      std::fill_n(taken, node.width(), 0.0);
      std::copy_n(node.terms_.data(), node.width(), terms);
    }

    void take(Index position) { take(node.labels_[position], node.weights_[position]); }
    void take(const double* bucket) {
      for (Index k = 0; k < node.width(); ++k) {
        if (bucket[k] > 0) take(k, bucket[k]);
      }
    }
    void take(Index label, double w) {
      const double now = taken[label] += w;
      const double term = node.f_(now) + node.f_(node.totals_[label] - now);
      weight += w;
      change += term - std::exchange(terms[label], term);
    }
    double gain() const {
      return change + (node.whole_ - node.f_(weight) - node.f_(node.weight_ - weight));
    }
    std::pair<double, double> predictions() const { return node.shares_of_second(taken, weight); }

    const EntropyCriterion& node;
    // Per class: the weight taken, and f of that plus f of the rest.
    double *taken, *terms;
    double weight = 0, change = 0;
  };

 private:
  const XLogX& f_;
  Buffer<double> terms_;
  double whole_ = 0;
};

}  // namespace

std::unique_ptr<Criterion> make_class_criterion(Impurity impurity) {
  if (impurity == Impurity::gini) return std::make_unique<GiniCriterion>();
  static const XLogX f;
  return std::make_unique<EntropyCriterion>(f);
}

}  // namespace fastml::tree
