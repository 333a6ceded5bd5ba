#include <functional>

#include "bindings/arrays.hpp"
#include "linear/block_solve.hpp"
#include "linear/descent.hpp"
#include "linear/dual_descent.hpp"
#include "linear/losses.hpp"

namespace fastml::bindings {
namespace {

using Values = std::span<const double>;

// make_rule(rows, scores) returns the pass's rule. The result is the loss and the sums.
template <class MakeRule>
py::tuple pass_over(py::handle x, py::handle centre, py::handle coefficients,
                    const MakeRule& make_rule, bool square = false, bool single = false) {
  return with_rows(x, "X", [&](auto rows) -> py::tuple {
    const linear::RowPass pass{matrix_view<const double>(coefficients, "coefficients"),
                               vector_view<const double>(centre, "centre", rows.cols), square,
                               single};
    const Index n_scores = pass.coefficients.rows, width = pass.coefficients.cols;
    require(n_scores > 0 && (width == rows.cols || width == rows.cols + 1),
            "The coefficients do not fit the columns of X.");
    const auto rule = make_rule(rows.rows, n_scores);
    Array<double> sums({n_scores, width});
    const auto out = matrix_view<double>(sums, "sums");
    const double loss = run_kernel([&] { return linear::run_pass(rows, pass, rule, out); });
    return py::make_tuple(loss, sums);
  });
}

py::tuple loss_and_gradient(py::handle x, py::handle centre, py::handle coefficients, int loss,
                            py::handle labels, py::handle weights, py::handle curvature) {
  return pass_over(x, centre, coefficients, [&](Index rows, Index n_scores) {
    const auto kind = static_cast<linear::Loss>(loss);
    require(loss >= 0 && kind <= linear::Loss::softmax &&
                (kind == linear::Loss::softmax) == (n_scores > 1),
            "The loss does not fit the number of scores.");
    const auto codes = vector_view<const std::int32_t>(labels, "labels", rows);
    if (n_scores > 1) require_indices(codes, n_scores, "A label is out of range.");
    return linear::GradientRule(kind, codes, vector_view<const double>(weights, "weights", rows),
                                matrix_view<double>(curvature, "curvature", rows, n_scores));
  });
}

py::object apply_hessian(py::handle x, py::handle centre, py::handle vectors, py::handle weights,
                         py::handle curvature, bool diagonal, bool single) {
  const auto make_rule = [&](Index rows, Index n_scores) {
    return linear::HessianRule(vector_view<const double>(weights, "weights", rows),
                               matrix_view<const double>(curvature, "curvature", rows, n_scores),
                               diagonal);
  };
  return pass_over(x, centre, vectors, make_rule, diagonal, single)[1];
}

py::tuple squared_loss_and_gradient(py::handle x, py::handle centre, py::handle coefficients,
                                    py::handle targets, py::handle weights) {
  return pass_over(x, centre, coefficients, [&](Index rows, Index n_scores) {
    require(n_scores == 1, "The squared loss takes one score.");
    return linear::ResidualRule(vector_view<const double>(targets, "targets", rows),
                                vector_view<const double>(weights, "weights", rows));
  });
}

void solve_blocks(const py::list& factors, py::handle vectors) {
  const auto rows = matrix_view<double>(vectors, "vectors", factors.size(), kAnySize);
  std::vector<MatrixView<const float>> views;
  for (const py::handle factor : factors) {
    views.push_back(matrix_view<const float>(factor, "factor", rows.cols, rows.cols));
  }
  run_kernel([&] { linear::solve_blocks(views, rows); });
}

// `hessian` is a matrix, or a fastml.linear_model._descent.ColumnHessian. Returns a function that
// builds the quadratic, and needs no GIL.
std::function<std::unique_ptr<linear::Quadratic>()> quadratic_maker(py::handle hessian,
                                                                    Values gradient) {
  const Index size = std::ssize(gradient);
  if (is_dense(hessian)) {
    const auto matrix = matrix_view<const double>(hessian, "hessian", size, size);
    return [=] { return linear::stored_quadratic(matrix, gradient); };
  }
  const auto from_columns = [&](auto columns) -> decltype(quadratic_maker(hessian, gradient)) {
    const auto weights =
        vector_view<const double>(hessian.attr("weights"), "weights", columns.cols);
    if (hessian.attr("chances").is_none()) {
      require(columns.rows == size, "The gradient does not fit the columns.");
      const auto means = vector_view<const double>(hessian.attr("means"), "means", size);
      return [=] { return linear::column_quadratic(columns, weights, means, gradient); };
    }
    const auto chances =
        matrix_view<const double>(hessian.attr("chances"), "chances", kAnySize, columns.cols);
    require(chances.rows * columns.rows == size, "The gradient does not fit the columns.");
    return [=] { return linear::softmax_quadratic(columns, weights, chances, gradient); };
  };
  const py::object columns = hessian.attr("columns");
  return is_dense(columns) ? from_columns(matrix_view<const double>(columns, "columns"))
                           : from_columns(csr_view<double>(columns, "columns"));
}

py::tuple least_squares_path(py::handle hessian, py::handle gradient, double value,
                             py::handle start, double l1, double l2, bool positive,
                             py::handle penalty_levels, double tolerance, Index max_rounds) {
  const auto slopes = vector_view<const double>(gradient, "gradient");
  const Index size = std::ssize(slopes);
  require(size > 0, "There must be a column.");
  const auto first = vector_view<const double>(start, "start", size);
  const auto levels = vector_view<const double>(penalty_levels, "levels");
  const auto make_quadratic = quadratic_maker(hessian, slopes);
  std::vector<double> points, gaps;
  std::vector<Index> rounds;
  run_kernel([&] {
    const std::vector<double> l1s(size, l1), l2s(size, l2), zeros(size);
    const auto quadratic = make_quadratic();
    linear::Descent descent(*quadratic, {l1s, l2s, positive}, zeros, slopes, value);
    if (!std::ranges::equal(first, zeros)) descent.move_to(first);
    points.reserve(size * levels.size());
    for (const double level : levels) {
      const linear::DescentResult result = descent.close_gap(level, tolerance, max_rounds);
      points.insert(points.end(), descent.point().begin(), descent.point().end());
      gaps.push_back(result.gap);
      rounds.push_back(result.rounds);
    }
  });
  return py::make_tuple(to_array(std::move(points)), to_array(std::move(gaps)),
                        to_array(std::move(rounds)));
}

Array<double> minimise_model(py::handle hessian, py::handle gradient, py::handle origin,
                             py::handle l1, py::handle l2, double factor, Index max_rounds) {
  const auto slopes = vector_view<const double>(gradient, "gradient");
  const auto start = vector_view<const double>(origin, "origin", slopes.size());
  const linear::Penalty penalty{vector_view<const double>(l1, "l1", slopes.size()),
                                vector_view<const double>(l2, "l2", slopes.size())};
  const auto make_quadratic = quadratic_maker(hessian, slopes);
  return to_array(run_kernel([&] {
    const auto quadratic = make_quadratic();
    linear::Descent descent(*quadratic, penalty, start, slopes, 0);
    descent.reduce_violation(factor, max_rounds);
    return std::vector<double>(descent.point().begin(), descent.point().end());
  }));
}

py::tuple descend_dual(py::handle x, py::handle labels, py::handle costs, double bias, bool squared,
                       double tolerance, Index max_epochs) {
  return with_rows(x, "X", [&](auto rows) -> py::tuple {
    const linear::DualProblem problem{vector_view<const std::int32_t>(labels, "labels", rows.rows),
                                      vector_view<const double>(costs, "costs", rows.rows),
                                      bias,
                                      squared,
                                      tolerance,
                                      max_epochs};
    std::vector<double> w(rows.cols + 1);
    const auto result = run_kernel([&] { return linear::descend_dual(rows, problem, w); });
    return py::make_tuple(to_array(std::move(w)), result.epochs, result.converged);
  });
}

void bind_linear(py::module_& module) {
  module.def("loss_and_gradient", loss_and_gradient);
  module.def("apply_hessian", apply_hessian);
  module.def("squared_loss_and_gradient", squared_loss_and_gradient);
  module.def("solve_blocks", solve_blocks);
  module.def("least_squares_path", least_squares_path);
  module.def("minimise_model", minimise_model);
  module.def("descend_dual", descend_dual);
}

const Submodule linear_module("linear", bind_linear);

}  // namespace
}  // namespace fastml::bindings
