// An impurity criterion holds one node's targets, and finds the best cut of a column by a sweep:
// it takes the rows to one side in the column's order, and measures the gain after each value.
//
//   code      the rank of a value among its column's distinct values; missing is the highest
//   cut       a division of a node's rows by one column: codes up to some code go left
//   gain      weight * impurity of the node, less the same of its two children
//   sweep     one pass over a column's rows or buckets, which tries every cut on the way
//   bucket    the summed targets of the rows that share a code; few codes need no sort
//   flag      a column of two values, stored as one bit a row
//   contest   the state of one column's search: its limits, its best cut, and the gain to beat
//   lane      one column's place in a vector, when a small node sweeps several at once
//   tag       the low bits of a lane's sort key, which tell the sweep the row's target
//   tally     the sums of some rows of two classes, packed into one integer
#pragma once

#include <cmath>
#include <limits>
#include <memory>
#include <span>

#include "base/parallel.hpp"
#include "tree/data/problem.hpp"
#include "tree/split/lanes.hpp"
#include "tree/split/routines.hpp"
#include "tree/split/tallies.hpp"

namespace fastml::tree {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The interval that monotonic constraints leave for a node's prediction.
struct Bounds {
  double lower = -kInfinity;
  double upper = kInfinity;
};

// Rows with codes up to `code` go left.
struct Cut {
  double gain = 0;
  Code code = 0;
  bool missing_left = false;
  // Half way between the children's predictions; set only under a monotonic constraint.
  double middle = 0;
};

// The search for the best cut of one column.
struct Contest {
  Index min_rows;
  double min_weight;
  Bounds bounds;
  int direction = 0;
  // The gain that a cut must exceed.
  double to_beat = -kInfinity;
  bool found = false;
  Cut best{};
};

// Which side a sweep takes rows to.
struct Pass {
  // If not 0, the sweep takes rows to the right, from the top, and sees code c as `reversed_from -
  // c`.
  Code reversed_from = 0;
  bool missing_left = false;
};

struct NodeSummary {
  double weight;
  double impurity;
  bool pure;
};

struct SweepScratch {
  Buffer<double> state, buckets;
  Buffer<std::uint32_t> bucket_rows;
  Buffer<Key> keys;
};

// Threads can share the rows of a node in blocks of this many.
inline constexpr Index kNodeBlock = 1 << 13;

inline int threads_for_node(Index rows) { return threads_for(8.0 * rows); }

// parallel_sum over a node's rows, at no cost for the many small nodes.
template <class Summarise, class Merge>
auto sum_over_node(Index rows, const Summarise& summarise, const Merge& merge) {
  if (rows <= kNodeBlock) return summarise(Range{0, rows}, 0);
  return parallel_sum(rows, kNodeBlock, threads_for_node(rows), summarise, merge);
}

// parallel_blocks, likewise.
template <class Body>
void for_node_blocks(Index rows, const Body& body) {
  if (rows <= kNodeBlock) return body(Range{0, rows}, 0);
  parallel_blocks(rows, kNodeBlock, threads_for_node(rows), body);
}

class Criterion {
 public:
  virtual ~Criterion() = default;

  // Makes these rows the node, and writes its targets.width predictions to `value`.
  virtual NodeSummary load(const Sample& sample, std::span<const Row> rows, double* value) = 0;

  // Takes the `first` rows, and then sweeps over the `sorted` ones, which one more key must follow.
  virtual void sweep_rows(std::span<const Key> first, std::span<const Key> sorted, Pass pass,
                          Contest& contest, SweepScratch& scratch) const = 0;
  // Sums the rows into one bucket per code and sweeps over those. If `has_missing`, the highest
  // code is tried on both sides.
  virtual void sweep_buckets(const Code* codes, CodeRange range, bool has_missing, Contest& contest,
                             SweepScratch& scratch) const = 0;
  // Tries the one cut of a column of two values. `words` has a zero padding.
  virtual void sweep_flag(const std::uint64_t* words, int bit, Pass pass, Contest& contest,
                          SweepScratch& scratch) const = 0;

  // Whether a flag's cut follows from FlagSums. Only then may the next two be called.
  virtual bool has_flag_sums() const { return false; }
  // Sums kFlagRun flags at once: those from `first_bit` on in words[rows[i]].
  virtual void sum_flag_run(const std::uint64_t* /*words*/, int /*first_bit*/, const Row* /*rows*/,
                            FlagSums*) const {}
  virtual void sweep_flag_sums(FlagSums, Pass, Contest&, SweepScratch&) const {}

  // Sweeps over all lanes of sorted keys. Only for a node with tag_bits().
  virtual void sweep_lanes(const LaneNode&, const float* /*keys*/, int /*columns*/,
                           LaneCuts&) const {}

  // The width of the tags that this node's rows have in a search by lanes, or 0 if it takes none.
  int tag_bits() const { return tag_bits_; }
  LaneNode lane_node(const Row* rows, Index min_rows, double min_weight) const {
    return {rows,    rows_,         tags_.data(), tag_bits_, min_rows,
            weight_, least_weight_, min_weight,   tolerance_};
  }
  // Its `tallies` are null unless the node's rows have them.
  const TallyNode& tally_node() const { return tally_node_; }
  // The doubles in a bucket, or 0 if rows cannot be summed.
  Index bucket_width() const { return bucket_width_; }
  // Sweeps work in units that neither overflow nor underflow. These convert to and from them.
  double sweep_weight(double weight) const { return weight * weight_scale_; }
  double true_gain(double gain) const { return gain * gain_unit_; }
  // The gain of a cut into pure children.
  double perfect_gain() const { return perfect_gain_; }
  // Gains this close differ by rounding alone, and count as tied.
  double tolerance() const { return tolerance_; }

 protected:
  // Far above the rounding error of a sweep's sums, relative to their size.
  static constexpr double kTolerance = 0x1p-42;

  // 1 for an ordinary magnitude, and otherwise the power of two that brings it near 1.
  static double scale_for(double magnitude) {
    if (magnitude == 0 || (magnitude > 0x1p-64 && magnitude < 0x1p64)) return 1;
    return std::ldexp(1.0, std::min(-std::ilogb(magnitude), 1000));
  }

  void set_weight(double weight) {
    weight_scale_ = scale_for(weight);
    weight_ = weight * weight_scale_;
    least_weight_ = weight_ * std::numeric_limits<double>::epsilon();
  }

  // The weight that a sweep has not taken. Subtraction can lose all of a tiny one.
  double rest_of(double taken) const { return std::max(weight_ - taken, least_weight_); }

  const LaneRoutines& lanes_ = simd::routines<LaneRoutines>();
  Buffer<std::uint32_t> tags_;
  TallyNode tally_node_{};
  int tag_bits_ = 0;
  Index rows_ = 0;
  Index bucket_width_ = 0;
  double weight_ = 0, least_weight_ = 0, weight_scale_ = 1;
  double gain_unit_ = 1, perfect_gain_ = 0, tolerance_ = 0;
};

// Squared error on one output, and Gini impurity on two classes, which is twice that of 0 and 1.
std::unique_ptr<Criterion> make_mean_criterion();
// Gini impurity for a sample with tags. A node that is too heavy gets no tallies, and no summary.
std::unique_ptr<Criterion> make_tally_criterion(Index max_columns);
// Gini impurity or entropy on one output.
std::unique_ptr<Criterion> make_class_criterion(Impurity impurity);
// Anything but absolute error, on any number of outputs.
std::unique_ptr<Criterion> make_sum_criterion(Impurity impurity);
std::unique_ptr<Criterion> make_median_criterion();

inline std::unique_ptr<Criterion> make_criterion(Impurity impurity, const Targets& targets) {
  if (impurity == Impurity::absolute_error) return make_median_criterion();
  if (targets.outputs > 1 || impurity == Impurity::poisson) return make_sum_criterion(impurity);
  if (impurity == Impurity::squared_error || (impurity == Impurity::gini && targets.width == 2)) {
    return make_mean_criterion();
  }
  return make_class_criterion(impurity);
}

}  // namespace fastml::tree
