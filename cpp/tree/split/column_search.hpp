// The best split of one node on some of its columns.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "tree/data/ranker.hpp"
#include "tree/split/categories.hpp"
#include "tree/split/criterion.hpp"
#include "tree/split/routines.hpp"
#include "tree/split/tally_sweep.hpp"

namespace fastml::tree {

// Buckets are used while they hold at most this many doubles per row: fewer if the rows are few
// enough for the small sort, or the codes narrow enough for one pass of the radix sort.
inline constexpr Index kBucketCellsPerRow = 6;
inline constexpr Index kBucketCellsPerSmallRow = 3;

// What all searches of one node share, and none changes.
struct NodeView {
  const Sample* sample;
  const Rules* rules;
  const Criterion* criterion;
  // Ascending.
  std::span<const Row> rows;
  // With sparse columns: positions[rows[i]] = i. The other entries are stale.
  const std::uint32_t* positions;
  std::span<const Index> order_slots;
  double min_weight;
  Bounds bounds;
  std::uint64_t seed;
  // Differs from that of every node that this search has seen.
  std::uint64_t node_id;
  // By flag, or empty. A flag that has yet to be summed has `rows` below 0.
  std::span<const FlagSums> flag_sums = {};
};

enum class Outcome : std::uint8_t {
  searched,
  // So it is in all descendants.
  constant,
  // Its categories explain no more than chance would.
  noise,
};

struct Candidate {
  std::uint64_t rank;
  std::uint32_t column;
  Outcome outcome;
};

struct Split {
  Index column = -1;
  // Of two columns that tie, the one of lower rank wins.
  std::uint64_t rank = 0;
  // The gain, less what a column of very many categories owes to chance.
  double merit = 0;
  Cut cut;
  // Only if it was drawn at random.
  std::optional<double> threshold;
  // Only for a categorical column: the node's categories. Those up to place cut.code go left.
  std::vector<Code> categories;

  // The merit that a column of this rank must exceed to take over.
  double merit_to_beat(std::uint64_t other_rank, double tolerance) const {
    if (column < 0) return -kInfinity;
    return other_rank < rank ? merit - tolerance : merit + tolerance;
  }
  // Nothing beats a cut into pure children, but a tie from a column of lower rank.
  bool can_lose(std::uint64_t other_rank, const Criterion& criterion) const {
    return merit_to_beat(other_rank, criterion.tolerance()) <= criterion.perfect_gain();
  }
  void take(const Candidate& candidate, const Cut& new_cut) {
    column = candidate.column;
    rank = candidate.rank;
    merit = new_cut.gain;
    cut = new_cut;
  }
};

class ColumnSearch {
 public:
  // Sets the outcomes, and replaces `best` if one of these columns has a better split.
  void search(const NodeView& node, std::span<Candidate> candidates, Split& best);

  // The codes of the node's rows, valid until the next call.
  std::pair<Code*, CodeRange> gather(const NodeView& node, const Column& column);
  // The same, but from memory if this column last took the lead. The caller may overwrite them.
  std::pair<Code*, CodeRange> gather_winner(const NodeView& node, const Column& column);

 private:
  // The flag words of a node's rows. One gather serves up to 64 columns.
  struct FlagWords {
    std::uint64_t node_id = 0;
    const void* source = nullptr;
    std::uint64_t varying = 0;
    Buffer<std::uint64_t> words;
  };

  // The codes of the column that last took the lead.
  struct KeptCodes {
    std::uint64_t node_id = 0;
    const Column* column = nullptr;
    CodeRange range{};
    Buffer<Code> codes;
  };

  FlagWords& cache_of(const Column& column) {
    return flag_words_[column.flag / 64 % flag_words_.size()];
  }
  const FlagWords& gather_flags(const NodeView& node, const Column& column) {
    FlagWords& cached = cache_of(column);
    if (cached.node_id != node.node_id || cached.source != column.codes) {
      read_flags(node, column, cached);
    }
    return cached;
  }
  void read_flags(const NodeView& node, const Column& column, FlagWords& cached);
  void keep_codes(const NodeView& node, const Column& column, CodeRange range);
  void search_pair(const NodeView& node, std::span<Candidate> candidates, Split& best);
  void search_batch(const NodeView& node, std::span<Candidate*> batch, Split& best);
  Index search_lanes(const NodeView& node, std::span<Candidate*> batch, bool missing_left,
                     Split& best);
  Outcome search_column(const NodeView& node, const Candidate& candidate, Split& best);
  std::span<Candidate*> search_tallied_flags(const NodeView& node, std::span<Candidate> candidates,
                                             Split& best);
  Outcome search_tallies(const NodeView& node, const Column& column, const Candidate& candidate,
                         Split& best);
  Outcome search_flag(const NodeView& node, const Column& column, Contest& contest);
  Outcome search_sparse(const NodeView& node, const Column& column, Contest& contest);
  Outcome search_categories(const NodeView& node, const Column& column, RandomStream random,
                            Contest& contest, Split& best, double& merit);
  std::optional<double> search_at_random(const NodeView& node, const Column& column,
                                         RandomStream random, Contest& contest);
  void search_codes(const NodeView& node, const Code* codes, CodeRange range, bool has_missing,
                    Contest& contest);
  Key* sort_codes(const Code* codes, Index count, CodeRange range, Strategy strategy);
  CodeRange rank_values(const NodeView& node, const Column& column, Code* codes);
  Index collect_stored(const NodeView& node, const Column& column);

  const Routines& routines_ = simd::routines<Routines>();
  const LaneRoutines& lanes_ = simd::routines<LaneRoutines>();
  const TallyRoutines& tallies_ = simd::routines<TallyRoutines>();
  LaneColumns lane_columns_{};
  Buffer<float> lane_keys_;
  Buffer<Code> codes_, ranks_;
  Buffer<Key> keys_, spare_keys_;
  std::array<FlagWords, 4> flag_words_;
  KeptCodes kept_;
  Buffer<Candidate*> flags_, others_;
  Ranker ranker_;
  TallySweep tally_sweep_;
  SweepScratch scratch_;
  CategoryGroups groups_;
};

}  // namespace fastml::tree
