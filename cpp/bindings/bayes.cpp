#include "bayes/bayes.hpp"

#include "bindings/arrays.hpp"

namespace fastml::bindings {
namespace {

bayes::Labels labels_of(py::handle codes, py::handle weights, Index classes, Index rows) {
  const bayes::Labels labels{vector_view<const std::int32_t>(codes, "codes", rows),
                             optional_vector_view<const double>(weights, "weights", rows), classes};
  require_indices(labels.codes, classes, "A class index is out of range.");
  return labels;
}

py::tuple class_moments(py::handle X, py::handle codes, py::handle weights, Index classes,
                        bool skip_missing) {
  auto moments = with_float_type(X, [&]<class T>(T) {
    const auto rows = matrix_view<const T>(X, "X");
    const auto labels = labels_of(codes, weights, classes, rows.rows);
    require(rows.cols > 0, "X has no columns.");
    return run_kernel([&] { return bayes::class_moments(rows, labels, skip_missing); });
  });
  return py::make_tuple(to_array(std::move(moments.weights)), to_array(std::move(moments.means)),
                        to_array(std::move(moments.squares)));
}

Array<double> class_sums(py::handle X, py::handle codes, py::handle weights, Index classes,
                         py::handle threshold) {
  std::optional<double> limit;
  if (!threshold.is_none()) limit = threshold.cast<double>();
  return to_array(with_rows(X, "X", [&](const auto& rows) {
    const auto labels = labels_of(codes, weights, classes, rows.rows);
    return run_kernel([&] { return bayes::class_sums(rows, labels, limit); });
  }));
}

Array<double> scaled_distances(py::handle X, py::handle class_means, py::handle class_scales) {
  return with_float_type(X, [&]<class T>(T) {
    const auto rows = matrix_view<const T>(X, "X");
    const auto means = matrix_view<const double>(class_means, "means", kAnySize, rows.cols);
    const auto scales = matrix_view<const double>(class_scales, "scales", means.rows, rows.cols);
    Array<double> distances({rows.rows, means.rows});
    const auto out = matrix_view<double>(distances, "distances");
    run_kernel([&] { bayes::scaled_distances(rows, means, scales, out); });
    return distances;
  });
}

bool add_category_logs(py::handle X, const py::tuple& given_tables, py::handle given_total) {
  return with_float_type(X, [&]<class T>(T) {
    const auto rows = matrix_view<const T>(X, "X", kAnySize, given_tables.size());
    const auto total = matrix_view<double>(given_total, "total", rows.rows);
    std::vector<MatrixView<const double>> tables;
    for (const py::handle table : given_tables) {
      tables.push_back(matrix_view<const double>(table, "A table", total.cols));
    }
    return run_kernel([&] { return bayes::add_category_logs<T>(rows, tables, total); });
  });
}

void bind_bayes(py::module_& module) {
  module.def("add_category_logs", add_category_logs);
  module.def("class_moments", class_moments);
  module.def("class_sums", class_sums);
  module.def("scaled_distances", scaled_distances);
}

const Submodule submodule("bayes", bind_bayes);

}  // namespace
}  // namespace fastml::bindings
