#include "bindings/arrays.hpp"
#include "moments/products.hpp"

namespace fastml::bindings {
namespace {

template <class Rows>
moments::WeightedRows<Rows> weighted_rows(Rows view, py::handle y, py::handle weights,
                                          py::handle subset) {
  moments::WeightedRows<Rows> rows{
      view, matrix_view<const double>(y, "y", view.rows),
      optional_vector_view<const double>(weights, "weights", view.rows), std::nullopt};
  if (!subset.is_none()) {
    rows.subset = vector_view<const Index>(subset, "rows");
    require_indices(*rows.subset, view.rows, "A row index is out of range.");
  }
  return rows;
}

py::tuple sum_cross_products(py::handle x, py::handle y, py::handle weights, py::handle subset,
                             py::handle given_shift) {
  return with_rows(x, "X", [&](auto view) -> py::tuple {
    const auto rows = weighted_rows(view, y, weights, subset);
    require(rows.y.cols > 0, "y has no columns.");
    const auto shift = vector_view<const double>(given_shift, "shift", rows.width());
    Array<double> sums({view.cols + 1, rows.y.cols + 1}), squares(rows.y.cols);
    const auto out = matrix_view<double>(sums, "sums");
    const auto diagonal = vector_view<double>(squares, "squares");
    run_kernel([&] { moments::sum_cross_products(rows, shift, out, diagonal); });
    return py::make_tuple(sums, squares);
  });
}

py::tuple sum_products(py::handle x, py::handle y, py::handle weights, py::handle subset,
                       py::handle given_shift, bool float32) {
  return with_rows(x, "X", [&](auto view) -> py::tuple {
    const auto rows = weighted_rows(view, y, weights, subset);
    const auto given = optional_vector_view<const double>(given_shift, "shift", rows.width());
    Array<double> shift(rows.width()), sums({rows.width() + 1, rows.width() + 1});
    const auto shift_view = vector_view<double>(shift, "shift");
    const auto out = matrix_view<double>(sums, "sums");
    run_kernel([&] {
      if (given.empty()) moments::estimate_mean(rows, shift_view);
      std::ranges::copy(given, shift_view.begin());
      moments::sum_products(rows, shift_view, float32, out);
    });
    return py::make_tuple(shift, sums);
  });
}

Array<double> sum_products_in_groups(py::handle x, py::handle weights, py::handle groups,
                                     py::handle given_shifts, bool float32) {
  return with_rows(x, "X", [&]<class Rows>(Rows view) {
    const auto shifts = matrix_view<const double>(given_shifts, "shifts", kAnySize, view.cols);
    const moments::WeightedRows<Rows> rows{
        view,
        {},
        optional_vector_view<const double>(weights, "weights", view.rows),
        std::nullopt,
        vector_view<const std::int32_t>(groups, "groups", view.rows)};
    require_indices(rows.groups, shifts.rows, "A group is out of range.");
    Array<double> sums({view.cols + 1, view.cols + 1});
    const auto out = matrix_view<double>(sums, "sums");
    const std::span<const double> all(shifts.data, shifts.rows * shifts.cols);
    run_kernel([&] { moments::sum_products(rows, all, float32, out); });
    return sums;
  });
}

py::array row_products(py::handle x, py::handle given_centre, bool float32) {
  return with_float_type(x, [&]<class T>(T) -> py::array {
    const auto rows = matrix_view<const T>(x, "X");
    require(rows.rows > 0 && rows.cols > 0, "X is empty.");
    const auto centre = vector_view<const double>(given_centre, "centre", rows.cols);
    Array<double> products({rows.rows, rows.rows});
    const auto out = matrix_view<double>(products, "products");
    run_kernel([&] { moments::row_products(rows, centre, float32, out); });
    return products;
  });
}

Array<double> estimate_mean(py::handle x, py::handle weights) {
  return with_rows(x, "X", [&]<class Rows>(Rows view) {
    const moments::WeightedRows<Rows> rows{
        view, {}, optional_vector_view<const double>(weights, "weights", view.rows), std::nullopt};
    std::vector<double> mean(view.cols);
    run_kernel([&] { moments::estimate_mean(rows, mean); });
    return to_array(std::move(mean));
  });
}

void bind_moments(py::module_& module) {
  module.def("sum_products", sum_products, py::arg("X"), py::arg("y"), py::arg("weights"),
             py::arg("rows"), py::arg("shift"), py::arg("float32"));
  module.def("sum_cross_products", sum_cross_products);
  module.def("sum_products_in_groups", sum_products_in_groups, "X"_a, "weights"_a, "groups"_a,
             "shifts"_a, "float32"_a);
  module.def("row_products", row_products, "X"_a, "centre"_a, "float32"_a);
  module.def("estimate_mean", estimate_mean);
}

const Submodule moments_module("moments", bind_moments);

}  // namespace
}  // namespace fastml::bindings
