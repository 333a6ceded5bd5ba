#include "bindings/arrays.hpp"
#include "evasion/search.hpp"
#include "tree/model/predictor.hpp"

namespace fastml::bindings {
namespace {

template <class T>
std::span<const T> field(py::handle owner, const char* name, Index size = kAnySize) {
  return vector_view<const T>(owner.attr(name), name, size);
}

evasion::Cuts cuts_view(py::handle cuts, py::handle threat, Index features, Index splits) {
  evasion::Cuts arrays;
  arrays.sources = field<Index>(cuts, "sources", features);
  arrays.below = field<double>(cuts, "below", splits);
  arrays.above = field<double>(cuts, "above", splits);
  arrays.level_features =
      matrix_view<const double>(cuts.attr("level_features"), "level_features", kAnySize, features);
  arrays.n_levels = field<Index>(threat, "n_levels");
  arrays.allowed =
      optional_vector_view<const bool>(py::getattr(threat, "allowed", py::none()), "allowed");
  require(!arrays.n_levels.empty(), "The rows have no columns.");
  require_indices(arrays.n_levels, arrays.level_features.rows + 1, "A level has no features.");
  require(std::ranges::all_of(arrays.sources,
                              [&](Index column) { return column < std::ssize(arrays.n_levels); }),
          "A feature's source is out of range.");
  return arrays;
}

void check_cells(const evasion::Attack& attack, std::span<const Index> n_levels) {
  for (Index i = 0; i < attack.origin.rows; ++i) {
    for (Index j = 0; j < attack.origin.cols; ++j) {
      const double low = attack.lower(i, j), value = attack.origin(i, j), high = attack.upper(i, j);
      require(std::isnan(value) || (low <= value && value <= high), "A cell is out of bounds.");
      require(n_levels[j] == 0 || (0 <= low && high < static_cast<double>(n_levels[j])),
              "A level is out of range.");
    }
  }
}

py::tuple search_trees(const tree::Predictor& model, py::handle cuts, py::handle threat,
                       py::handle features, py::handle scores, py::handle slack, py::handle labels,
                       bool targeted, py::handle budget, py::handle radii, bool wants_proof,
                       double effort, std::uint64_t seed) {
  Index splits = 0;
  for (const tree::TreeView& tree : model.trees()) splits += tree.splits();
  const evasion::Cuts arrays = cuts_view(cuts, threat, model.features(), splits);
  const Index leaves = splits + std::ssize(model.trees()), columns = std::ssize(arrays.n_levels);
  evasion::Attack attack;
  attack.labels = vector_view<const Index>(labels, "labels");
  const Index rows = std::ssize(attack.labels);
  attack.origin = matrix_view<const double>(threat.attr("origin"), "origin", rows, columns);
  attack.lower = matrix_view<const double>(threat.attr("lower"), "lower", rows, columns);
  attack.upper = matrix_view<const double>(threat.attr("upper"), "upper", rows, columns);
  attack.scale = field<double>(threat, "scale", columns);
  attack.whole = field<bool>(threat, "whole", columns);
  attack.features =
      matrix_view<const double>(features, "features", rows, std::ssize(arrays.sources));
  attack.scores = matrix_view<const double>(scores, "scores", leaves);
  attack.slack = vector_view<const double>(slack, "slack", leaves);
  attack.targeted = targeted;
  const auto norm = threat.attr("norm").cast<double>();
  attack.norm = norm == 1   ? evasion::Norm::kOne
                : norm == 2 ? evasion::Norm::kTwo
                            : evasion::Norm::kMax;
  if (!budget.is_none()) attack.budget = budget.cast<double>();
  attack.radii = optional_vector_view<const double>(radii, "radii");
  attack.wants_proof = wants_proof;
  attack.effort = std::clamp(effort, 0.0, 1e6);
  attack.seed = seed;
  require(attack.scores.cols >= 2, "There must be two scores or more.");
  require_indices(attack.labels, attack.scores.cols, "A label is out of range.");
  check_cells(attack, arrays.n_levels);

  Array<double> points({rows, columns}), bounds(rows);
  const auto points_view = matrix_view<double>(points, "points");
  const auto bounds_view = vector_view<double>(bounds, "bounds");
  run_kernel([&] {
    evasion::search(evasion::Forest(model.trees(), arrays), attack, points_view, bounds_view);
  });
  return py::make_tuple(points, bounds);
}

void bind_evasion(py::module_& module) {
  module.def("search_trees", search_trees, py::arg("trees"), py::arg("cuts"), py::arg("threat"),
             py::arg("features"), py::arg("scores"), py::arg("slack"), py::arg("labels"),
             py::arg("targeted"), py::arg("budget"), py::arg("radii"), py::arg("wants_proof"),
             py::arg("effort"), py::arg("seed"));
}

const Submodule evasion_submodule("evasion", bind_evasion);

}  // namespace
}  // namespace fastml::bindings
