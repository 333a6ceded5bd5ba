#include "bindings/arrays.hpp"
#include "trim/residuals.hpp"
#include "trim/selection.hpp"

namespace fastml::bindings {
namespace {

Array<double> residuals(py::handle x, py::handle y, py::handle centre, py::handle weights,
                        double offset, bool squared) {
  return with_float_type(x, [&]<class T>(T) {
    const auto rows = matrix_view<const T>(x, "X");
    const auto targets = vector_view<const double>(y, "y", rows.rows);
    const trim::CentredLine line{vector_view<const double>(centre, "centre", rows.cols),
                                 vector_view<const double>(weights, "weights", rows.cols), offset};
    Array<double> result(rows.rows);
    const auto out = vector_view<double>(result, "result");
    run_kernel([&] { trim::residuals(rows, targets, line, squared, out); });
    return result;
  });
}

Array<double> squared_lengths(py::handle x, py::handle centre, py::handle basis) {
  return with_float_type(x, [&]<class T>(T) {
    const auto rows = matrix_view<const T>(x, "X");
    const auto origin = vector_view<const double>(centre, "centre", rows.cols);
    const auto directions = matrix_view<const double>(basis, "basis", rows.cols);
    require(directions.rows > 0 && directions.cols > 0, "The basis is empty.");
    Array<double> result(rows.rows);
    const auto out = vector_view<double>(result, "result");
    run_kernel([&] { trim::squared_lengths(rows, origin, directions, out); });
    return result;
  });
}

Array<double> count_outside(py::handle x, py::handle low, py::handle high) {
  return with_float_type(x, [&]<class T>(T) {
    const auto rows = matrix_view<const T>(x, "X");
    const auto lows = vector_view<const double>(low, "low", rows.cols);
    const auto highs = vector_view<const double>(high, "high", rows.cols);
    Array<double> result(rows.rows);
    const auto out = vector_view<double>(result, "result");
    run_kernel([&] { trim::count_outside(rows, lows, highs, out); });
    return result;
  });
}

py::tuple select_smallest(py::handle losses, Index count) {
  const auto values = vector_view<const double>(losses, "losses");
  require(0 <= count && count <= std::ssize(values), "count must lie between 0 and len(losses).");
  Array<bool> mask(std::ssize(values));
  const auto selected = vector_view<bool>(mask, "mask");
  const double sum = run_kernel([&] { return trim::select_smallest(values, count, selected); });
  return py::make_tuple(mask, sum);
}

Array<Index> count_digits(py::handle losses, std::uint64_t prefix, int length) {
  const auto values = vector_view<const double>(losses, "losses");
  require(0 <= length && length < trim::kKeyBits, "The prefix must leave a digit to count.");
  return to_array(run_kernel([&] { return trim::count_digits(values, {prefix, length}); }));
}

void bind_trim(py::module_& module) {
  module.attr("key_bits") = trim::kKeyBits;
  module.def("residuals", residuals);
  module.def("squared_lengths", squared_lengths);
  module.def("count_outside", count_outside);
  module.def("select_smallest", select_smallest);
  module.def("count_digits", count_digits);
}

const Submodule trim_submodule("trim", bind_trim);

}  // namespace
}  // namespace fastml::bindings
