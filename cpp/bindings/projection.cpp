#include "base/best_columns.hpp"
#include "bindings/arrays.hpp"
#include "pairwise/project.hpp"
#include "sparse/products.hpp"

namespace fastml::bindings {
namespace {

template <class T>
pairwise::RowsOrColumns<T> in_either_order(py::handle array, const char* name) {
  require(is_dense(array), "A dense matrix must be a NumPy array.");
  if (py::reinterpret_borrow<py::array>(array).flags() & py::array::c_style) {
    return {matrix_view<const T>(array, name), false};
  }
  return {matrix_view<const T>(array.attr("T"), name), true};
}

// Unlike csr_view, it leaves the columns to the kernel.
template <class T>
CsrView<T> unordered_csr_view(py::handle object) {
  const auto values = vector_view<const T>(object.attr("values"), "X");
  const auto columns = vector_view<const std::int32_t>(object.attr("columns"), "X", values.size());
  const auto starts = vector_view<const Index>(object.attr("row_starts"), "X");
  const auto width = object.attr("n_columns").cast<Index>();
  require(!starts.empty() && starts[0] == 0 && starts.back() <= std::ssize(values) &&
              std::ranges::is_sorted(starts),
          "A sparse matrix has a malformed index pointer (indptr).");
  require(0 <= width && width <= INT32_MAX, "A sparse matrix has too many columns.");
  return {values.data(), columns.data(), starts.data(), std::ssize(starts) - 1, width};
}

// Returns function(T{}, Out{}), for the types of the rows and of the directions.
template <class Function>
py::tuple with_types(py::handle X, py::handle directions, const Function& function) {
  if (py::isinstance<py::array_t<float>>(directions)) return function(float{}, float{});
  return with_float_type(X, [&]<class T>(T) { return function(T{}, double{}); });
}

py::tuple project(py::handle X, py::handle centre, py::handle directions, py::handle offsets) {
  return with_types(X, directions, [&]<class T, class Out>(T, Out) -> py::tuple {
    const auto x = in_either_order<T>(X, "X");
    const auto origin = optional_vector_view<const Out>(centre, "centre", x.cols());
    const auto axes = matrix_view<const Out>(directions, "directions", kAnySize, x.cols());
    const auto added = vector_view<const double>(offsets, "offsets", axes.rows);
    Array<Out> result({x.rows(), axes.rows});
    const auto out = matrix_view<Out>(result, "result");
    return py::make_tuple(
        result, run_kernel([&] { return pairwise::project(x, origin, axes, added, out); }));
  });
}

py::tuple sparse_times(py::handle X, py::handle factors, py::handle offsets) {
  return with_types(X, factors, [&]<class T, class Out>(T, Out) -> py::tuple {
    const auto x = unordered_csr_view<T>(X);
    const auto given = in_either_order<Out>(factors, "factors");
    require(given.rows() == x.cols, "The factors need a row for each column of X.");
    sparse::Factors<Out> right{given.stored.data, given.cols(), given.stored.stride, 1};
    if (given.is_transposed) std::swap(right.row_stride, right.col_stride);
    const auto added = vector_view<const double>(offsets, "offsets", right.cols);
    Array<Out> result({x.rows, right.cols});
    const auto out = matrix_view<Out>(result, "result");
    return py::make_tuple(result, run_kernel([&] { return sparse::times(x, right, added, out); }));
  });
}

py::array sparse_transposed_times(py::handle X, py::handle factors) {
  return with_float_type(X, [&]<class T>(T) -> py::array {
    const auto x = unordered_csr_view<T>(X);
    const auto right = matrix_view<const double>(factors, "factors", x.rows);
    return to_array(run_kernel([&] { return sparse::transposed_times(x, right); }))
        .reshape({x.cols, right.cols});
  });
}

Array<Index> best_columns(py::handle given) {
  return with_float_type(given, [&]<class T>(T) {
    const auto scores = matrix_view<const T>(given, "scores");
    require(scores.cols > 0, "There must be a score.");
    Array<Index> result(scores.rows);
    const auto best = vector_view<Index>(result, "result");
    run_kernel([&] { find_best_columns(scores, best); });
    return result;
  });
}

void bind_projection(py::module_& module) {
  module.def("best_columns", best_columns);
  module.def("project", project);
  module.def("sparse_times", sparse_times);
  module.def("sparse_transposed_times", sparse_transposed_times);
}

const Submodule projection("projection", bind_projection);

}  // namespace
}  // namespace fastml::bindings
