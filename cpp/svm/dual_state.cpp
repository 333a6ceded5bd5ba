#include "svm/dual_state.hpp"

#include "svm/smo.hpp"

namespace fastml::svm {
namespace {

using pairwise::kQueryBlock;
using pairwise::kReferenceBlock;

// Bounds the memory of the rows that are laid out at a time.
constexpr Index kMovesPerBatch = 2 * kQueryBlock;

// Where one kernel row of an update comes from.
struct RowSource {
  RowCache::Word* cached;
  // How many earlier rows are computed. If this one is too, it is stored at `cached`, unless null.
  Index computed_before;
  bool compute;
};

}  // namespace

DualState::DualState(const pairwise::KernelMatrix& kernel, const DualProblem& problem,
                     double cache_bytes)
    : kernel_(kernel),
      problem_(problem),
      coefficients_(problem.size()),
      offsets_(problem.size()),
      places_(pairwise::consecutive({0, problem.size()})),
      order_(places_),
      residuals_(problem.targets),
      active_(problem.size()),
      cache_(problem.size(), kernel.entry_cost() < kMinCachedCost ? 0 : cache_bytes,
             kernel.link.step),
      scratch_(max_threads()),
      cached_tiles_(max_threads()) {
  for (Index variable = 0; variable < active_; ++variable) set_coefficient(variable, 0);
}

bool DualState::is_free(Index variable) const {
  const double value = coefficients_[variable];
  return value != 0 && problem_.lower[variable] < value && value < problem_.upper[variable];
}

void DualState::set_coefficient(Index variable, double value) {
  coefficients_[variable] = value;
  offsets_[variable] = {simd::rise_offset(value, problem_.upper[variable], problem_.epsilon),
                        simd::fall_offset(value, problem_.lower[variable], problem_.epsilon)};
}

Index DualState::assign(std::span<const Index> variables, const double* coefficients,
                        const double* residuals) {
  std::vector<Move> moves;
  for (Index at = 0; const Index variable : variables) {
    const double value = coefficients[at++];
    if (value == coefficients_[variable]) continue;
    moves.push_back({variable, value - coefficients_[variable]});
    set_coefficient(variable, value);
  }
  if (std::ssize(variables) == active_) {
    for (Index at = 0; at < active_; ++at) residuals_[places_[variables[at]]] = residuals[at];
    return std::ssize(moves);
  }
  subtract(moves, {0, active_}, NewRows::cached);
  // A coefficient that has reached a bound seldom moves again.
  for (const Move& move : moves) {
    if (!is_free(move.variable)) cache_.release(move.variable);
  }
  cache_.end_round();
  return std::ssize(moves);
}

void DualState::retire(std::span<const char> keep) {
  std::vector<Index> sources = pairwise::consecutive({0, active_});
  const Index kept =
      std::stable_partition(sources.begin(), sources.end(), [&](Index at) { return keep[at]; }) -
      sources.begin();
  const std::vector<Index> order(order_.begin(), order_.begin() + active_);
  const std::vector<double> residuals(residuals_.begin(), residuals_.begin() + active_);
  Retired group{{kept, active_}, {}};
  for (Index place = 0; place < active_; ++place) {
    const Index variable = order_[place] = order[sources[place]];
    places_[variable] = place;
    residuals_[place] = residuals[sources[place]];
    if (place < kept) {
      group.baseline.push_back({variable, coefficients_[variable]});
    } else {
      cache_.release(variable);
    }
  }
  cache_.reorder(sources);
  retired_.push_back(std::move(group));
  active_ = kept;
  selected_ = {};
}

void DualState::restore() {
  for (Retired& group : retired_) {
    std::vector<Move>& moves = group.baseline;
    for (Move& move : moves) move.change = coefficients_[move.variable] - move.change;
    std::erase_if(moves, [](const Move& move) { return move.change == 0; });
    for (Index first = 0, count = std::ssize(moves); first < count; first += kMovesPerBatch) {
      subtract(std::span(moves).subspan(first, std::min(kMovesPerBatch, count - first)),
               group.places, NewRows::dropped);
    }
  }
  retired_.clear();
  active_ = problem_.size();
  cache_.drop_partial_rows();
}

void DualState::select_columns(Range places) {
  if (places.begin == selected_.begin && places.end == selected_.end) return;
  std::vector<Index> rows(places.size());
  for (Index j = 0; j < places.size(); ++j) rows[j] = problem_.rows[order_[places.begin + j]];
  if (!columns_) columns_ = make_columns(kernel_);
  columns_->select(rows);
  selected_ = places;
}

// Rows are subtracted in the order of `moves`, cached or not, so the cache changes no bit.
void DualState::subtract(std::span<const Move> moves, Range places, NewRows new_rows) {
  const bool admit = new_rows == NewRows::cached;
  std::vector<RowSource> sources;
  std::vector<double> changes;
  std::vector<Index> missing;
  const double entry_cost = kernel_.entry_cost();
  for (const auto [variable, change] : moves) {
    RowCache::Word* cached = cache_.find(variable, places.end);
    const bool compute = cached == nullptr;
    if (compute && admit && is_free(variable)) cached = cache_.admit(variable, places.end);
    if (admit) cache_.note_use(variable, compute ? entry_cost : 0);
    sources.push_back({cached, std::ssize(missing), compute});
    changes.push_back(change);
    if (compute) missing.push_back(problem_.rows[variable]);
  }
  const Index count = std::ssize(moves), computed = std::ssize(missing);

  if (computed > 0) {
    select_columns(places);
    columns_->prepare(missing, rows_);
  }

  const auto subtract_rows = simd::routines<simd::SmoRoutines>().subtract_rows;
  const int threads = threads_for((computed * entry_cost / 4 + count) * places.size());
  parallel_blocks(places.size(), kReferenceBlock, threads, [&](Range block, int worker) {
    const Range own{places.begin + block.begin, places.begin + block.end};
    cached_tiles_[worker].ensure(kQueryBlock * kReferenceBlock);
    for (Index first = 0; first < count; first += kQueryBlock) {
      check_cancelled();
      const auto chunk = std::span(sources).subspan(first, std::min(kQueryBlock, count - first));
      const Range part{chunk.front().computed_before,
                       chunk.back().computed_before + chunk.back().compute};
      MatrixView<double> tile;
      if (part.size() > 0) tile = columns_->read(rows_, part, block, scratch_[worker]);
      const double* rows[kQueryBlock];
      for (Index i = 0; const auto [cached, computed_before, compute] : chunk) {
        rows[i] = compute ? tile.row(computed_before - part.begin)
                          : cache_.read(cached, own, &cached_tiles_[worker][i * kReferenceBlock]);
        if (compute && cached) cache_.write(cached, own, rows[i]);
        ++i;
      }
      subtract_rows(&residuals_[own.begin], block.size(), rows, &changes[first], std::ssize(chunk));
    }
  });
}

}  // namespace fastml::svm
