#include "bindings/arrays.hpp"
#include "pairwise/project.hpp"

namespace fastml::bindings {
namespace {

template <class T, class Out>
py::array project_as(py::handle X, py::handle centre, py::handle directions) {
  const auto rows = matrix_view<const T>(X, "X");
  const auto origin = vector_view<const Out>(centre, "centre", rows.cols);
  const auto axes = matrix_view<const Out>(directions, "directions", kAnySize, rows.cols);
  Array<Out> coordinates({rows.rows, axes.rows});
  const auto out = matrix_view<Out>(coordinates, "coordinates");
  run_kernel([&] { pairwise::project(rows, origin, axes, out); });
  return coordinates;
}

py::array project(py::handle X, py::handle centre, py::handle directions) {
  if (py::isinstance<py::array_t<float>>(directions)) {
    return project_as<float, float>(X, centre, directions);
  }
  return with_float_type(X,
                         [&]<class T>(T) { return project_as<T, double>(X, centre, directions); });
}

void bind_projection(py::module_& module) { module.def("project", project); }

const Submodule projection("projection", bind_projection);

}  // namespace
}  // namespace fastml::bindings
