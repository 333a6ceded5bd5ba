#include <functional>

#include "bindings/arrays.hpp"
#include "linear/block_solve.hpp"
#include "linear/descent.hpp"
#include "linear/large_cholesky.hpp"
#include "linear/pass/centre.hpp"
#include "linear/pass/row_rules.hpp"

namespace fastml::bindings {
namespace {

using Values = std::span<const double>;

linear::RowPass read_pass(py::handle centre, py::handle coefficients, Index cols) {
  const linear::RowPass pass{matrix_view<const double>(coefficients, "coefficients"),
                             vector_view<const double>(centre, "centre", cols)};
  const Index width = pass.coefficients.cols;
  require(pass.coefficients.rows > 0 && (width == cols || width == cols + 1),
          "The coefficients do not fit the columns of X.");
  return pass;
}

// Like matrix_view, but the square may be the corner of a larger matrix.
MatrixView<const double> square_view(py::handle object, const char* name, Index size) {
  constexpr Index kBytes = sizeof(double);
  if (py::isinstance<py::array_t<double>>(object)) {
    const auto array = py::reinterpret_borrow<py::array>(object);
    if (array.ndim() == 2 && array.shape(0) == size && array.shape(1) == size &&
        array.strides(1) == kBytes && array.strides(0) % kBytes == 0 &&
        reinterpret_cast<std::uintptr_t>(array.data()) % kBytes == 0) {
      return {static_cast<const double*>(array.data()), size, size, array.strides(0) / kBytes};
    }
  }
  return matrix_view<const double>(object, name, size, size);
}

// kernel(sums) fills an array shaped like the coefficients. The result is its loss, and that array.
template <class Kernel>
py::tuple sums_of(const linear::RowPass& pass, const Kernel& kernel) {
  Array<double> sums({pass.coefficients.rows, pass.coefficients.cols});
  const auto out = matrix_view<double>(sums, "sums");
  const double loss = run_kernel([&] { return kernel(out); });
  return py::make_tuple(loss, sums);
}

py::tuple pointwise_loss_and_gradient(py::handle x, py::handle centre, py::handle coefficients,
                                      loss::Kind kind, py::handle targets, py::handle weights,
                                      py::handle hessians) {
  return with_rows(x, "X", [&](auto rows) -> py::tuple {
    const linear::RowPass pass = read_pass(centre, coefficients, rows.cols);
    require(pass.coefficients.rows == 1 && kind != loss::Kind::softmax, "There must be one score.");
    const linear::PointwiseRule rule({kind},
                                     vector_view<const double>(targets, "targets", rows.rows),
                                     vector_view<const double>(weights, "weights", rows.rows),
                                     optional_vector_view<double>(hessians, "hessians", rows.rows));
    return sums_of(pass, [&](auto sums) { return linear::run_pass(rows, pass, rule, sums); });
  });
}

py::tuple squared_loss_and_gradient(py::handle x, py::handle centre, py::handle coefficients,
                                    py::handle targets, py::handle weights) {
  return pointwise_loss_and_gradient(x, centre, coefficients, loss::Kind::squared_error, targets,
                                     weights, py::none());
}

py::tuple softmax_loss_and_gradient(py::handle x, py::handle centre, py::handle coefficients,
                                    py::handle labels, py::handle weights,
                                    py::handle probabilities) {
  return with_rows(x, "X", [&](auto rows) -> py::tuple {
    const linear::RowPass pass = read_pass(centre, coefficients, rows.cols);
    const Index n_classes = pass.coefficients.rows;
    const auto codes = vector_view<const std::int32_t>(labels, "labels", rows.rows);
    require_indices(codes, n_classes, "A label is out of range.");
    const linear::SoftmaxRule rule(
        codes, vector_view<const double>(weights, "weights", rows.rows),
        matrix_view<double>(probabilities, "probabilities", rows.rows, n_classes));
    return sums_of(pass, [&](auto sums) { return linear::run_pass(rows, pass, rule, sums); });
  });
}

linear::HessianRule hessian_rule(linear::HessianPart part, Index rows, Index n_scores,
                                 py::handle weights, py::handle probabilities) {
  return {part, vector_view<const double>(weights, "weights", rows),
          n_scores == 1 || probabilities.is_none()
              ? MatrixView<const double>{}
              : matrix_view<const double>(probabilities, "probabilities", rows, n_scores)};
}

template <linear::HessianPart part, bool float32 = false>
py::object apply_hessian(py::handle x, py::handle centre, py::handle vectors, py::handle weights,
                         py::handle probabilities) {
  return with_rows(x, "X", [&](auto rows) -> py::object {
    linear::RowPass pass = read_pass(centre, vectors, rows.cols);
    pass.square = part == linear::HessianPart::diagonal;
    pass.float32 = float32;
    const auto rule = hessian_rule(part, rows.rows, pass.coefficients.rows, weights, probabilities);
    return sums_of(pass, [&](auto sums) { return linear::run_pass(rows, pass, rule, sums); })[1];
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

// `hessian` is a matrix, or a fastml._solvers._descent.ColumnHessian. Returns a function that
// builds the quadratic, and needs no GIL.
std::function<std::unique_ptr<linear::Quadratic>()> quadratic_maker(py::handle hessian,
                                                                    Values gradient) {
  const Index size = std::ssize(gradient);
  if (is_dense(hessian)) {
    const auto matrix = square_view(hessian, "hessian", size);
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

Array<double> robust_centre(py::handle x, py::handle weights, py::handle sample) {
  return with_float_type(x, [&]<class T>(T) {
    const auto rows = matrix_view<const T>(x, "X");
    const auto shares = vector_view<const double>(weights, "weights", rows.rows);
    const auto chosen = vector_view<const Index>(sample, "sample");
    require(!chosen.empty(), "The sample is empty.");
    require_indices(chosen, rows.rows, "A row of the sample is out of range.");
    std::vector<double> centre(rows.cols);
    run_kernel([&] { linear::robust_centre(rows, shares, chosen, centre); });
    return to_array(std::move(centre));
  });
}

double factorise_scaled(py::handle matrix, py::handle scales, double diagonal, py::handle upper) {
  const auto factors = vector_view<const double>(scales, "scales");
  const Index size = std::ssize(factors);
  const auto given = square_view(matrix, "matrix", size);
  return with_float_type(upper, [&]<class T>(T) {
    const auto out = matrix_view<T>(upper, "upper", size, size);
    return run_kernel([&] { return linear::factorise_scaled(given, factors, diagonal, out); });
  });
}

void bind_linear(py::module_& module) {
  module.def("pointwise_loss_and_gradient", pointwise_loss_and_gradient);
  module.def("softmax_loss_and_gradient", softmax_loss_and_gradient);
  module.def("hessian_times", apply_hessian<linear::HessianPart::product>);
  module.def("hessian_diagonal", apply_hessian<linear::HessianPart::diagonal>);
  module.def("hessian_times_float32", apply_hessian<linear::HessianPart::product, true>);
  module.def("squared_loss_and_gradient", squared_loss_and_gradient);
  module.def("solve_blocks", solve_blocks);
  module.def("least_squares_path", least_squares_path);
  module.def("minimise_model", minimise_model);
  module.def("robust_centre", robust_centre);
  module.def("factorise_scaled", factorise_scaled);
}

const Submodule linear_module("linear", bind_linear);

}  // namespace
}  // namespace fastml::bindings
