#include "bindings/arrays.hpp"
#include "linear/hinge_newton.hpp"

namespace fastml::bindings {
namespace {

// Fits each of `classes` against the rest, side by side.
template <bool by_newton>
py::tuple separate(py::handle x, py::handle codes, py::handle classes, py::handle member_costs,
                   py::handle rest_costs, loss::Kind kind, double bias, double tolerance,
                   double relative_gap, Index max_iter, bool l1) {
  require(!l1 || (by_newton && kind == loss::Kind::squared_hinge), "This takes no L1 penalty.");
  require(kind == loss::Kind::hinge || kind == loss::Kind::squared_hinge, "The loss is no hinge.");
  return with_rows(x, "X", [&](auto rows) -> py::tuple {
    const auto labels = vector_view<const std::int32_t>(codes, "codes", rows.rows);
    const auto chosen = vector_view<const Index>(classes, "classes");
    const auto members = vector_view<const double>(member_costs, "member_costs", rows.rows);
    const auto rest = vector_view<const double>(rest_costs, "rest_costs", rows.rows);
    const Index count = std::ssize(chosen);
    Array<double> coefficients({count, rows.cols + 1});
    const auto out = matrix_view<double>(coefficients, "coefficients");
    std::vector<Index> steps(count), converged(count);
    run_kernel([&] {
      // Newton's method can share out the rows instead, if there are too few classes.
      const int threads = threads_for(10.0 * count * rows.rows * rows.cols);
      parallel_for(count, by_newton && threads > 2 * count ? 1 : threads, [&](Index item, int) {
        std::vector<std::int32_t> is_member(rows.rows);
        std::vector<double> costs(rows.rows);
        for (Index i = 0; i < rows.rows; ++i) {
          is_member[i] = labels[i] == chosen[item];
          costs[i] = is_member[i] ? members[i] : rest[i];
        }
        const linear::DualProblem problem{is_member, costs,        bias,     kind,
                                          tolerance, relative_gap, max_iter, l1};
        const std::span w(out.row(item), out.cols);
        const auto result = by_newton ? linear::minimise_hinge(rows, problem, w)
                                      : linear::descend_dual(rows, problem, w);
        steps[item] = result.epochs;
        converged[item] = result.converged;
      });
    });
    return py::make_tuple(coefficients, to_array(std::move(steps)), to_array(std::move(converged)));
  });
}

void bind_hinge(py::module_& module) {
  for (const auto& [name, function] :
       {std::pair{"by_newton", &separate<true>}, std::pair{"by_dual_descent", &separate<false>}}) {
    module.def(name, function, "X"_a, "codes"_a, "classes"_a, "member_costs"_a, "rest_costs"_a,
               "loss"_a, py::kw_only(), "bias"_a, "tolerance"_a, "relative_gap"_a, "max_iter"_a,
               "l1"_a);
  }
}

const Submodule hinge_module("hinge", bind_hinge);

}  // namespace
}  // namespace fastml::bindings
