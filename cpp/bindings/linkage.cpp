#include "cluster/linkage/linkage.hpp"

#include "bindings/arrays.hpp"

namespace fastml::bindings {
namespace {

using namespace cluster;

template <class T>
MatrixView<T> points_view(py::handle points) {
  const auto view = matrix_view<T>(points, "X");
  require(view.rows > 1 && view.cols > 0, "X needs two rows and a column.");
  return view;
}

Norm as_norm(unsigned norm) {
  require(norm <= static_cast<unsigned>(Norm::chebyshev), "Unknown norm.");
  return static_cast<Norm>(norm);
}

template <class FindMerges>
py::array linkage_matrix(Index rows, const FindMerges& find_merges) {
  Array<double> matrix({rows - 1, Index{4}});
  const auto out = matrix_view<double>(matrix, "matrix");
  run_kernel([&] { write_linkage_matrix(find_merges(), out); });
  return matrix;
}

py::array ward(py::handle points) {
  const auto view = points_view<double>(points);
  return linkage_matrix(view.rows, [&] { return ward_merges(view); });
}

py::array single(py::handle points, unsigned norm) {
  const auto view = points_view<const double>(points);
  return linkage_matrix(view.rows, [&] { return spanning_tree(view, as_norm(norm)); });
}

py::array condensed(py::handle points, unsigned norm) {
  const auto view = points_view<const double>(points);
  Array<double> distances(view.rows * (view.rows - 1) / 2);
  const auto out = vector_view<double>(distances, "distances");
  run_kernel([&] { condensed_distances(view, as_norm(norm), out); });
  return distances;
}

py::array from_distances(py::handle distances, Index rows, unsigned linkage) {
  require(rows > 1 && rows < Index{1} << 31, "There are too few rows, or too many.");
  require(linkage <= static_cast<unsigned>(Linkage::ward), "Unknown linkage.");
  const auto view = vector_view<double>(distances, "distances", rows * (rows - 1) / 2);
  return linkage_matrix(rows,
                        [&] { return matrix_merges(view, rows, static_cast<Linkage>(linkage)); });
}

void bind_linkage(py::module_& module) {
  module.def("ward", ward);
  module.def("single", single);
  module.def("condensed", condensed);
  module.def("from_distances", from_distances);
}

const Submodule linkage("linkage", bind_linkage);

}  // namespace
}  // namespace fastml::bindings
