// The criteria that depend on one weighted sum per slot, a slot being a regression output or a
// class of some output. On 0-or-1 indicators of the classes, Gini impurity is squared error and
// entropy is Poisson deviance, so two formulas serve all four.
#include <numbers>
#include <numeric>
#include <vector>

#include "tree/split/sweeps.hpp"

namespace fastml::tree {
namespace {

double log_term(double sum, double weight) { return sum > 0 ? sum * std::log(sum / weight) : 0; }

// The two passes over a row's targets. They are vectorised only if their arrays cannot overlap.
void add_offsets(const double* targets, const double* origin, double weight, Index outputs,
                 double* __restrict sums, double* __restrict spreads) {
  for (Index o = 0; o < outputs; ++o) {
    const double offset = targets[o] - origin[o], size = std::abs(offset), spread = spreads[o];
    sums[o] += weight * offset;
    spreads[o] = size > spread ? size : spread;
  }
}

void add_centred(const double* targets, const double* means, double scale, double weight,
                 Index outputs, double* __restrict amounts, double* __restrict totals,
                 double* __restrict squares) {
  for (Index o = 0; o < outputs; ++o) {
    const double centred = (targets[o] - means[o]) * scale, amount = weight * centred;
    totals[o] += amounts[o] = amount;
    squares[o] += amount * centred;
  }
}

class SumCriterion final : public SweepingCriterion<SumCriterion> {
 public:
  static constexpr bool kCheapGain = false;

  explicit SumCriterion(Impurity impurity)
      : impurity_(impurity),
        logarithmic_(impurity == Impurity::entropy || impurity == Impurity::poisson) {}

  NodeSummary load(const Sample& sample, std::span<const Row> rows, double* value) override {
    const Targets& targets = sample.targets;
    rows_ = std::ssize(rows);
    outputs_ = targets.outputs;
    bucket_width_ = targets.width + 1;
    weights_.ensure(rows_);
    has_slots_ = targets.labels != nullptr;
    has_slots_ ? slots_.ensure(rows_ * outputs_) : amounts_.ensure(rows_ * outputs_);

    double weight = 0;
    for (const Row row : rows) weight += sample.weights[row];
    set_weight(weight);
    for (Index i = 0; i < rows_; ++i) weights_[i] = sample.weights[rows[i]] * weight_scale_;

    const bool varies =
        targets.labels ? load_labels(targets, rows, value) : load_values(targets, rows, value);
    if (!varies) return {weight, 0, true};

    totals_.assign(targets.width + 1, 0.0);
    const double own_terms = has_slots_ ? sum_labels() : sum_values(targets, rows, value);
    totals_.pop_back();
    node_terms_ = 0;
    double magnitude = 0;
    for (const double total : totals_) {
      node_terms_ += logarithmic_ ? log_term(total, weight_) : total * total / weight_;
      magnitude += total;
    }
    perfect_gain_ = std::max(own_terms - node_terms_, 0.0);
    tolerance_ = (logarithmic_ ? magnitude : own_terms) * kTolerance;
    double unit = (impurity_ == Impurity::entropy ? std::numbers::log2e : 1.0) / outputs_;
    unit = logarithmic_ ? unit / value_scale_ : unit / value_scale_ / value_scale_;
    gain_unit_ = unit / weight_scale_;
    return {weight, perfect_gain_ / weight_ * unit, false};
  }

  Index width() const { return bucket_width_; }

  // A bucket holds the slots' sums, and then the weight.
  void add(double* bucket, Index position) const {
    const Index outputs = outputs_;
    if (has_slots_) {
      const std::int32_t* slots = slots_.data() + position * outputs;
      const double weight = weights_[position];
      for (Index o = 0; o < outputs; ++o) bucket[slots[o]] += weight;
    } else {
      const double* amounts = amounts_.data() + position * outputs;
      for (Index o = 0; o < outputs; ++o) bucket[o] += amounts[o];
    }
    bucket[width() - 1] += weights_[position];
  }

  struct Sweep {
    Sweep(const SumCriterion& node, Buffer<double>& state) : node(node) {
      state.ensure(node.width());
      taken = state.data();
      std::fill_n(taken, node.width(), 0.0);
    }

    void take(Index position) {
      node.add(taken, position);
      weight += node.weights_[position];
    }
    void take(const double* bucket) {
      if (bucket[node.width() - 1] == 0) return;
      for (Index k = 0, width = node.width(); k < width; ++k) taken[k] += bucket[k];
      weight += bucket[node.width() - 1];
    }
    double gain() const { return node.logarithmic_ ? deviance_gain() : squares_gain(); }
    double squares_gain() const {
      const double share = weight / node.weight_;
      const double* totals = node.totals_.data();
      const Index slots = node.width() - 1;
      // Four sums, so that no addition waits for the last.
      double sums[4] = {};
      const auto add_square = [&](Index k, double& sum) {
        const double excess = taken[k] - share * totals[k];
        sum += excess * excess;
      };
      Index k = 0;
      for (; k + 4 <= slots; k += 4) {
        for (Index lane = 0; lane < 4; ++lane) add_square(k + lane, sums[lane]);
      }
      double squares = (sums[0] + sums[2]) + (sums[1] + sums[3]);
      for (; k < slots; ++k) add_square(k, squares);
      return squares / (share * node.rest_of(weight));
    }
    double deviance_gain() const {
      double terms = 0;
      for (Index k = 0; k < node.width() - 1; ++k) {
        const double rest = node.totals_[k] - taken[k];
        // A Poisson model may not predict 0.
        if (node.impurity_ == Impurity::poisson &&
            (taken[k] <= 0 || rest <= node.totals_[k] * kTolerance)) {
          return -kInfinity;
        }
        terms += log_term(taken[k], weight) + log_term(rest, node.rest_of(weight));
      }
      return terms - node.node_terms_;
    }
    // Only Poisson deviance comes here with one output, and its targets are not centred.
    std::pair<double, double> predictions() const {
      return {taken[0] / weight / node.value_scale_,
              (node.totals_[0] - taken[0]) / node.rest_of(weight) / node.value_scale_};
    }

    const SumCriterion& node;
    double* taken;
    double weight = 0;
  };

 private:
  // These two write the node's value, and tell whether the rows' targets vary.
  bool load_labels(const Targets& targets, std::span<const Row> rows, double* shares) {
    std::fill_n(shares, targets.width, 0.0);
    bool varies = false;
    for (Index i = 0; i < rows_; ++i) {
      for (Index o = 0; o < outputs_; ++o) {
        const Index slot = targets.labels[rows[i] * outputs_ + o];
        slots_[i * outputs_ + o] = static_cast<std::int32_t>(slot);
        shares[slot] += weights_[i];
        varies |= slot != slots_[o];
      }
    }
    for (Index k = 0; k < targets.width; ++k) shares[k] /= weight_;
    return varies;
  }

  bool load_values(const Targets& targets, std::span<const Row> rows, double* means) {
    const Index outputs = outputs_;
    const auto target = [&](Index i) { return targets.values + rows[i] * outputs; };
    const double* origin = target(0);
    if (rows_ == 1) {
      std::copy_n(origin, outputs, means);
      return false;
    }
    std::fill_n(means, outputs, 0.0);
    spreads_.assign(outputs, 0.0);
    for (Index i = 1; i < rows_; ++i) {
      add_offsets(target(i), origin, weights_[i], outputs, means, spreads_.data());
    }
    for (Index o = 0; o < outputs; ++o) means[o] = origin[o] + means[o] / weight_;
    const double spread = std::ranges::max(spreads_);
    value_scale_ = scale_for(spread);
    return spread > 0;
  }

  // These two fill totals_, and return the sum of the terms that each row has alone.
  double sum_labels() {
    for (Index i = 0; i < rows_; ++i) add(totals_.data(), i);
    return logarithmic_ ? 0 : weight_ * outputs_;
  }

  double sum_values(const Targets& targets, std::span<const Row> rows, const double* means) {
    const Index outputs = outputs_;
    const double scale = value_scale_;
    terms_.assign(outputs, 0.0);
    for (Index i = 0; i < rows_; ++i) {
      const double *own = targets.values + rows[i] * outputs, weight = weights_[i];
      double* amounts = amounts_.data() + i * outputs;
      if (!logarithmic_) {
        add_centred(own, means, scale, weight, outputs, amounts, totals_.data(), terms_.data());
        continue;
      }
      for (Index o = 0; o < outputs; ++o) {
        const double scaled = own[o] * scale;
        totals_[o] += amounts[o] = weight * scaled;
        if (scaled > 0) terms_[o] += amounts[o] * std::log(scaled);
      }
    }
    return std::accumulate(terms_.begin(), terms_.end(), 0.0);
  }

  Impurity impurity_;
  bool logarithmic_;
  Index outputs_ = 0;
  Buffer<double> weights_;
  // Per row and output: its class's slot or, without those, its weighted target.
  bool has_slots_ = false;
  Buffer<std::int32_t> slots_;
  Buffer<double> amounts_;
  std::vector<double> totals_, spreads_, terms_;
  double node_terms_ = 0, value_scale_ = 1;
};

}  // namespace

std::unique_ptr<Criterion> make_sum_criterion(Impurity impurity) {
  return std::make_unique<SumCriterion>(impurity);
}

}  // namespace fastml::tree
