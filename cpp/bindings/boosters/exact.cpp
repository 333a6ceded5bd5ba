#include "bindings/arrays.hpp"
#include "boosting/exact/passes.hpp"
#include "boosting/objective.hpp"

namespace fastml::bindings {
namespace {

using namespace boosting;

// `loss` is a fastml._boosting.BoostingLoss.
Objective objective_at(py::handle loss, py::handle scores_object, py::handle targets,
                       py::handle weights) {
  const auto scores = matrix_view<double>(scores_object, "scores");
  const Objective objective{
      .loss = {loss.attr("kind").cast<loss::Kind>(), loss.attr("parameter").cast<double>()},
      .scores = scores,
      .targets = vector_view<const double>(targets, "targets", scores.cols),
      .weights = optional_vector_view<const double>(weights, "weights", scores.cols),
      .is_weighted = !weights.is_none(),
      .prescale = {1, 1}};
  const bool is_softmax = objective.loss.kind == loss::Kind::softmax;
  require(is_softmax ? scores.rows > 1 : scores.rows == 1, "The loss takes other scores.");
  if (is_softmax) run_kernel([&] { require_classes(objective.targets, scores.rows); });
  return objective;
}

py::tuple residuals(py::handle loss, py::handle scores, py::handle targets) {
  const Objective objective = objective_at(loss, scores, targets, py::none());
  Array<double> result({objective.scores.rows, objective.scores.cols});
  const auto out = matrix_view<double>(result, "residuals");
  return py::make_tuple(result, run_kernel([&] { return objective.residuals(out); }));
}

double loss_sum(py::handle loss, py::handle scores, py::handle targets, py::handle weights) {
  const Objective objective = objective_at(loss, scores, targets, weights);
  return run_kernel([&] { return objective.sum({0, objective.scores.cols}); });
}

Array<double> hessians_by_leaf(loss::Kind kind, py::handle residuals_object,
                               py::handle weights_object, py::handle leaves_object, Index count) {
  const auto leaves = vector_view<const std::int32_t>(leaves_object, "leaves");
  const auto residuals = vector_view<const double>(residuals_object, "residuals", leaves.size());
  const auto weights = optional_vector_view<const double>(weights_object, "weights", leaves.size());
  require(count > 0, "A tree has leaves.");
  return to_array(
      run_kernel([&] { return leaf_hessians(kind, residuals, weights, leaves, count); }));
}

void add_to_scores(py::handle steps_object, py::handle leaves_object, py::handle scores_object) {
  const auto steps = vector_view<const double>(steps_object, "steps");
  const auto scores = vector_view<double>(scores_object, "scores");
  const auto leaves = vector_view<const std::int32_t>(leaves_object, "leaves", scores.size());
  run_kernel([&] { add_steps(steps, leaves, scores); });
}

Array<bool> misses(py::handle classes_object, py::handle leaves_object, py::handle labels_object) {
  const auto classes = vector_view<const std::int32_t>(classes_object, "leaf_classes");
  const auto labels = vector_view<const std::int32_t>(labels_object, "labels");
  const auto leaves = vector_view<const std::int32_t>(leaves_object, "leaves", labels.size());
  Array<bool> result(std::ssize(labels));
  bool* out = result.mutable_data();
  run_kernel([&] { find_misses(classes, leaves, labels, out); });
  return result;
}

py::tuple scaled_errors(py::handle predicted_object, py::handle targets_object,
                        py::handle in_use_object) {
  const auto targets = vector_view<const double>(targets_object, "targets");
  const auto predicted = vector_view<const double>(predicted_object, "predicted", targets.size());
  const auto in_use = vector_view<const bool>(in_use_object, "in_use", targets.size());
  Array<double> errors(std::ssize(targets));
  double* out = errors.mutable_data();
  return py::make_tuple(errors,
                        run_kernel([&] { return scale_errors(predicted, targets, in_use, out); }));
}

// Returns function(losses), which are bool or float64, run as a kernel.
template <class Function>
double with_losses(py::handle losses, Index rows, const Function& function) {
  const auto run = [&]<class T>(T) {
    const auto view = vector_view<const T>(losses, "losses", rows);
    return run_kernel([&] { return function(view); });
  };
  return py::isinstance<py::array_t<bool>>(losses) ? run(bool{}) : run(double{});
}

double weighted_loss(py::handle losses, py::handle weights_object) {
  const auto weights = vector_view<const double>(weights_object, "weights");
  return with_losses(losses, weights.size(), [&](auto view) { return mean_loss(view, weights); });
}

py::tuple next_weights(py::handle losses, py::handle weights_object, py::handle in_use_object,
                       double rate, double neutral_loss, double least) {
  const auto weights = vector_view<const double>(weights_object, "weights");
  const auto in_use = vector_view<const bool>(in_use_object, "in_use", weights.size());
  Array<double> result(std::ssize(weights));
  const auto out = vector_view<double>(result, "weights");
  const double total = with_losses(losses, weights.size(), [&](auto view) {
    const double sum = reweigh(view, rate, neutral_loss, weights, out.data());
    normalise(out, sum, in_use, least);
    return sum;
  });
  return py::make_tuple(result, total);
}

void bind_exact_boosting(py::module_& module) {
  module.def("residuals", residuals);
  module.def("loss_sum", loss_sum);
  module.def("leaf_hessians", hessians_by_leaf);
  module.def("add_steps", add_to_scores);
  module.def("misses", misses);
  module.def("scaled_errors", scaled_errors);
  module.def("mean_loss", weighted_loss);
  module.def("reweigh", next_weights, py::arg("losses"), py::arg("weights"), py::arg("in_use"),
             py::arg("rate"), py::arg("neutral_loss"), py::arg("least"));
}

const Submodule submodule("exact_boosting", bind_exact_boosting);

}  // namespace
}  // namespace fastml::bindings
