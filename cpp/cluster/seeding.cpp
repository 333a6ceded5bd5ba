#include "cluster/seeding.hpp"

#include <array>
#include <optional>

#include "cluster/centres.hpp"

namespace fastml::cluster {
namespace {

constexpr Index kBlock = 10 * kScreenRows;
// Few long rows are still shared among threads.
constexpr Index kValuesPerPart = 1 << 17;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The index at which the running total of value(i) passes `target`, which is left as the rest.
// Rounding can carry it past the end; it then stops at the last positive value.
template <class Value>
Index pass_target(Range range, double& target, const Value& value) {
  Index found = range.begin;
  for (Index i = range.begin; i < range.end; ++i) {
    if (!(value(i) > 0)) continue;
    found = i;
    if (target < value(i)) return found;
    target -= value(i);
  }
  target = kInfinity;
  return found;
}

template <class Rows>
class SeedingOn final : public Seeding {
 public:
  SeedingOn(const Rows& rows, Weights weights)
      : rows_(rows),
        weights_(weights),
        nearest_(rows.rows, 1.0),
        owner_(rows.rows),
        improved_by_(rows.rows),
        block_totals_(ceil_div(rows.rows, kBlock)) {
    update_rows([](Index) {});
  }

  void try_candidates(MatrixView<const double> candidates, std::span<double> totals) override {
    set_candidates(candidates);
    const std::vector<double> safe = safe_radii();
    const int threads = threads_for(rows_.rows * (row_length(rows_) + 10));
    PerWorker<Screened> scratch(threads, *candidates_);
    const Index part_rows =
        std::min(kBlock, round_up(1 + kValuesPerPart / row_length(rows_), 2 * simd::kTileRows));
    const Totals sums = parallel_sum(
        rows_.rows, part_rows, threads,
        [&](Range range, int worker) {
          Totals part{};
          for (Index first = range.begin; first < range.end; first += kBlock) {
            check_cancelled();
            try_rows({first, std::min(range.end, first + kBlock)}, safe, scratch[worker], part);
          }
          return part;
        },
        [](Totals& left, const Totals& right) {
          for (Index c = 0; c < kMostCandidates; ++c) left[c] += right[c];
        });
    std::copy_n(sums.begin(), totals.size(), totals.begin());
    has_trial_ = true;
  }

  void add(std::span<const double> seed) override {
    Index slot = 0;
    const auto is_seed = [&] {
      for (Index k = 0; k < rows_.cols; ++k) {
        if (seed[k] != candidates_->value(slot, k)) return false;
      }
      return true;
    };
    while (has_trial_ && slot < candidates_->count() && !is_seed()) ++slot;
    const bool was_tried = has_trial_ && slot < candidates_->count();
    if (!was_tried) {
      set_candidates({seed.data(), 1, rows_.cols});
      slot = 0;
    }
    update_rows([&](Index i) {
      if (was_tried && !(improved_by_[i] >> slot & 1)) return;
      const double distance = candidates_->exact(i, slot);
      if (seed_count_ > 0 && distance >= nearest_[i]) return;
      nearest_[i] = distance;
      owner_[i] = seed_count_;
    });
    if (kIsDense<Rows>) seeds_.insert(seeds_.end(), seed.begin(), seed.end());
    ++seed_count_;
    has_trial_ = false;
  }

  Index locate(double share) const override {
    double target = share * std::accumulate(block_totals_.begin(), block_totals_.end(), 0.0);
    const Index block =
        pass_target({0, block_totals_.size()}, target, [&](Index b) { return block_totals_[b]; });
    return pass_target({block * kBlock, std::min(rows_.rows, (block + 1) * kBlock)}, target,
                       [&](Index i) { return weights_[i] * nearest_[i]; });
  }

 private:
  using T = typename Rows::Value;
  using Screened = typename Centres<Rows>::Screened;
  using Totals = std::array<double, kMostCandidates>;

  void set_candidates(MatrixView<const double> positions) {
    if (!candidates_ || candidates_->count() != positions.rows) {
      candidates_.emplace(rows_, positions.rows);
    }
    kIsDense<Rows> ? candidates_->move_to(positions) : candidates_->move_to_sparse(positions);
  }

  template <class Update>
  void update_rows(const Update& update) {
    const int threads = threads_for(rows_.rows * (row_length(rows_) / 8 + 4));
    parallel_blocks(rows_.rows, kBlock, threads, [&](Range range, int) {
      double total = 0;
      for (Index i = range.begin; i < range.end; ++i) {
        update(i);
        total += weights_[i] * nearest_[i];
      }
      block_totals_[range.begin / kBlock] = total;
    });
  }

  // Per seed, the squared distance within which its rows are nearer to it than to any candidate.
  // Sparse seeds are too wide for that to pay.
  std::vector<double> safe_radii() const {
    std::vector<double> radii(seed_count_, 0);
    if (!kIsDense<Rows>) return radii;
    const auto& math = simd::routines<simd::RowMathTable, T>();
    const Index d = rows_.cols;
    const int threads = threads_for(1.0 * seed_count_ * candidates_->count() * d);
    parallel_blocks(seed_count_, 16, threads, [&](Range range, int) {
      for (Index s = range.begin; s < range.end; ++s) {
        radii[s] = kInfinity;
        for (Index c = 0; c < candidates_->count(); ++c) {
          const double squared = math.squared_distance(&seeds_[s * d], candidates_->values(c), d);
          radii[s] = std::min(radii[s], squared / 4);
        }
      }
    });
    return radii;
  }

  void try_rows(Range range, const std::vector<double>& safe, Screened& screened, Totals& totals) {
    Index open[kBlock];
    Index count = 0;
    double unchanged = 0;
    for (Index i = range.begin; i < range.end; ++i) {
      const bool is_open = nearest_[i] > safe[owner_[i]];
      improved_by_[i] = 0;
      open[count] = i;
      count += is_open;
      unchanged += !is_open * weights_[i] * nearest_[i];
    }
    // Gathering most of the rows costs more than measuring the others too.
    if (4 * count > 3 * range.size()) {
      count = range.size();
      unchanged = 0;
      std::iota(open, open + count, range.begin);
    }
    const Index candidates = candidates_->count();
    for (Index done = 0; done < count; done += kScreenRows) {
      const std::span<const Index> batch(open + done, std::min(kScreenRows, count - done));
      candidates_->screen(batch, screened);
      for (Index at = 0; at < std::ssize(batch); ++at) {
        const Index i = batch[at];
        const double nearest = nearest_[i], weight = weights_[i];
        std::uint32_t improved_by = 0;
        for (Index c = 0; c < candidates; ++c) {
          const double distance =
              candidates_->trusted(i, c, screened.row(at)[c], screened.rounding[at]);
          improved_by |= std::uint32_t{distance < nearest} << c;
          totals[c] += weight * std::min(distance, nearest);
        }
        improved_by_[i] = improved_by;
      }
    }
    for (Index c = 0; c < candidates; ++c) totals[c] += unchanged;
  }

  Rows rows_;
  Weights weights_;
  Buffer<double> nearest_;
  Buffer<std::int32_t> owner_;
  Buffer<std::uint32_t> improved_by_;  // a bit per candidate
  Buffer<double> block_totals_;
  std::optional<Centres<Rows>> candidates_;
  bool has_trial_ = false;
  std::vector<T> seeds_;
  Index seed_count_ = 0;
};

}  // namespace

std::unique_ptr<Seeding> start_seeding(const AnyRows& rows, Weights weights) {
  return std::visit(
      [&]<class Rows>(const Rows& view) -> std::unique_ptr<Seeding> {
        return std::make_unique<SeedingOn<Rows>>(view, weights);
      },
      rows);
}

}  // namespace fastml::cluster
