#include "linear/lbfgs.hpp"

#include "bindings/arrays.hpp"
#include "linear/pass/row_rules.hpp"

namespace fastml::bindings {
namespace {

struct Solver {
  // What the kernel's views point into.
  py::tuple arrays;
  MatrixView<double> point;
  linear::Lbfgs kernel;
};

// `derivatives` gets each row's curvature or, under the softmax, its probabilities.
std::shared_ptr<const linear::RowRule> gradient_rule(loss::Kind kind, py::handle labels,
                                                     std::span<const double> weights,
                                                     py::handle derivatives, Index n_scores) {
  const Index rows = std::ssize(weights);
  if (kind == loss::Kind::softmax) {
    const auto codes = vector_view<const std::int32_t>(labels, "labels", rows);
    require_indices(codes, n_scores, "A label is out of range.");
    return std::make_shared<linear::SoftmaxRule>(
        codes, weights, matrix_view<double>(derivatives, "probabilities", rows, n_scores));
  }
  require(n_scores == 1, "There must be one score.");
  return std::make_shared<linear::PointwiseRule>(
      loss::Loss{kind}, vector_view<const double>(labels, "labels", rows), weights,
      vector_view<double>(derivatives, "hessians", rows));
}

Solver start(py::object x, py::object centre, loss::Kind kind, py::object labels,
             py::object weights, py::object derivatives, py::object coefficients, py::object ridge,
             double slope, double promise, double relative_promise) {
  const auto point = matrix_view<double>(coefficients, "coefficients");
  const auto penalties = vector_view<const double>(ridge, "ridge", point.cols);
  const auto rows = with_rows(x, "X", [](auto view) -> linear::AnyRows { return view; });
  const Index cols = std::visit([](auto view) { return view.cols; }, rows);
  require(point.rows > 0 && cols > 0 && (point.cols == cols || point.cols == cols + 1),
          "The coefficients do not fit the columns of X.");
  const auto row_weights = vector_view<const double>(
      weights, "weights", std::visit([](auto view) { return view.rows; }, rows));
  const auto shift = vector_view<const double>(centre, "centre", cols);
  const auto rule = gradient_rule(kind, labels, row_weights, derivatives, point.rows);
  // That at scores of zero.
  const double curvature = point.rows > 1                 ? 1.0 / point.rows
                           : kind == loss::Kind::log_loss ? 0.25
                                                          : 2;
  return {py::make_tuple(x, centre, labels, weights, derivatives, coefficients, ridge), point,
          run_kernel([&] {
            return linear::Lbfgs({rows, shift, row_weights, rule}, point, penalties, curvature,
                                 {slope, promise, relative_promise});
          })};
}

const char* run(Solver& solver, const py::list& factors, py::handle scales, Index max_steps,
                double patience) {
  linear::HessianBlocks blocks;
  const Index width = solver.point.cols;
  for (const py::handle factor : factors) {
    blocks.factors.push_back(matrix_view<const float>(factor, "factor", width, width));
  }
  require(factors.empty() || std::ssize(blocks.factors) == solver.point.rows,
          "There must be a factor for each score.");
  blocks.scales = matrix_view<const double>(scales, "scales", factors.size(), width);
  constexpr const char* kEnds[] = {"converged", "slow", "out of steps", "stalled"};
  return kEnds[run_kernel(
      [&] { return static_cast<int>(solver.kernel.run(blocks, max_steps, patience)); })];
}

void bind_lbfgs(py::module_& module) {
  py::class_<Solver>(module, "Solver")
      .def(py::init(&start), "X"_a, "centre"_a, "loss"_a, "labels"_a, "weights"_a, "derivatives"_a,
           "coefficients"_a, "ridge"_a, py::kw_only(), "slope"_a, "promise"_a, "relative_promise"_a)
      .def("run", run)
      .def_property_readonly("in_float32",
                             [](const Solver& solver) { return solver.kernel.in_float32(); })
      .def_property_readonly("steps", [](const Solver& solver) { return solver.kernel.steps(); })
      .def_property_readonly("objective",
                             [](const Solver& solver) { return solver.kernel.objective(); });
}

const Submodule lbfgs_module("lbfgs", bind_lbfgs);

}  // namespace
}  // namespace fastml::bindings
