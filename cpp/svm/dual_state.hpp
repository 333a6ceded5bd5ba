#pragma once

#include <span>
#include <vector>

#include "svm/row_cache.hpp"
#include "svm/solver.hpp"

namespace fastml::svm {

// A cheaper entry is computed again in less time than it takes to store and fetch.
inline constexpr double kMinCachedCost = 80;

struct Move {
  Index variable;
  double change;
};

// The coefficients of a DualProblem, and their residuals.
//
// Variables stand in an order of places, the active ones first. The others are retired: their
// coefficients stay fixed and their residuals fall behind. Catching up later costs one kernel row
// for each variable that has moved since, however often it moved.
class DualState {
 public:
  DualState(const pairwise::KernelMatrix& kernel, const DualProblem& problem, double cache_bytes);

  Index active() const { return active_; }
  bool all_active() const { return retired_.empty(); }
  Index variable_at(Index place) const { return order_[place]; }
  Index place_of(Index variable) const { return places_[variable]; }

  const std::vector<double>& coefficients() const { return coefficients_; }
  double residual(Index place) const { return residuals_[place]; }
  // What raising the coefficient gains and lowering it loses; infinitely bad at a bound.
  double gain(Index place) const { return residuals_[place] + offsets_[order_[place]].rise; }
  double loss(Index place) const { return residuals_[place] + offsets_[order_[place]].fall; }
  // Whether the coefficient is away from 0 and from its bounds.
  bool is_free(Index variable) const;

  // Sets the coefficients of some active variables, and updates the active residuals. If the
  // variables are all that are active, their new residuals are taken as given. Returns how many
  // coefficients changed.
  Index assign(std::span<const Index> variables, const double* coefficients,
               const double* residuals);

  // Retires the active places for which `keep` is 0.
  void retire(std::span<const char> keep);
  // Makes all variables active again.
  void restore();

 private:
  struct Offsets {
    double rise;
    double fall;
  };

  // Places that retired together, and the coefficients that stayed active as they were then.
  struct Retired {
    Range places;
    std::vector<Move> baseline;
  };

  // Whether kernel rows that a step computes are kept for later steps.
  enum class NewRows { cached, dropped };

  void set_coefficient(Index variable, double value);
  void select_columns(Range places);
  void subtract(std::span<const Move> moves, Range places, NewRows new_rows);

  const pairwise::KernelMatrix& kernel_;
  const DualProblem& problem_;
  std::vector<double> coefficients_;
  std::vector<Offsets> offsets_;
  std::vector<Index> places_;
  std::vector<Index> order_;
  std::vector<double> residuals_;
  Index active_;
  std::vector<Retired> retired_;

  std::unique_ptr<pairwise::KernelColumns> columns_;
  Range selected_;
  pairwise::KernelRows rows_;
  RowCache cache_;
  PerWorker<pairwise::TileScratch> scratch_;
  PerWorker<Buffer<double>> cached_tiles_;
};

}  // namespace fastml::svm
