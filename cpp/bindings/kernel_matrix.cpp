#include "bindings/kernel_matrix.hpp"

#include "bindings/enums.hpp"
#include "pairwise/cosine/unit_rows.hpp"
#include "pairwise/termwise/matrix.hpp"

namespace fastml::bindings {
namespace {

pairwise::AnyRows any_rows(py::handle rows, const char* name) {
  if (!is_dense(rows)) return csr_view<double>(rows, name);
  return with_float_type(
      rows, [&]<class T>(T) { return pairwise::AnyRows(matrix_view<const T>(rows, name)); });
}

Index width(const pairwise::AnyRows& rows) {
  return std::visit([](const auto& view) { return view.cols; }, rows);
}

void write_matrix(py::handle left, py::handle right, py::handle formula, bool float32_products,
                  py::handle out) {
  require(!formula.is_none(), "A formula is needed.");
  const auto matrix = kernel_matrix(left, right, formula, float32_products);
  with_float_type(out, [&]<class T>(T) {
    const auto view = matrix_view<T>(out, "out", matrix.rows(), matrix.cols());
    run_kernel([&] { pairwise::write_matrix(matrix, view); });
  });
}

void write_termwise(py::handle name, py::handle left, py::handle right, py::handle out) {
  const auto terms =
      named<simd::Terms>(name, {"chi2", "hamming", "jaccard", "nan_squared_distance"});
  with_float_type(out, [&]<class T>(T) {
    const auto view = matrix_view<T>(out, "out");
    const auto x = matrix_view<const T>(left, "X", view.rows);
    const auto y = matrix_view<const T>(right, "Y", view.cols, x.cols);
    run_kernel([&] { pairwise::write_termwise(terms, x, y, view); });
  });
}

void unit_rows(py::handle values, py::handle row_starts, py::handle out, py::handle is_zero) {
  with_float_type(values, [&]<class T>(T) {
    const auto given = vector_view<const T>(values, "values");
    const auto units = vector_view<T>(out, "out", std::ssize(given));
    const auto zeros = vector_view<bool>(is_zero, "is_zero");
    const auto starts = vector_view<const Index>(row_starts, "starts", std::ssize(zeros) + 1);
    require(starts[0] == 0 && std::ranges::is_sorted(starts) && starts.back() <= std::ssize(given),
            "The rows must lie in order within the values.");
    run_kernel([&] { pairwise::unit_rows(given.data(), starts, units.data(), zeros.data()); });
  });
}

void bind_kernel_matrix(py::module_& module) {
  module.def("write", write_matrix);
  module.def("write_termwise", write_termwise);
  module.def("unit_rows", unit_rows);
}

const Submodule submodule("kernel_matrix", bind_kernel_matrix);

}  // namespace

pairwise::KernelMatrix kernel_matrix(py::handle left, py::handle right, py::handle formula,
                                     bool float32_products) {
  pairwise::KernelMatrix matrix;
  matrix.left = any_rows(left, "X");
  matrix.symmetric = right.is(left);
  matrix.right = matrix.symmetric ? matrix.left : any_rows(right, "Y");
  require(matrix.left.index() == matrix.right.index() && width(matrix.left) == width(matrix.right),
          "The two sets of rows must have the same type and number of columns.");
  matrix.float32_products = float32_products;
  matrix.precomputed = formula.is_none();
  if (matrix.precomputed) {
    require(is_dense(left) && width(matrix.left) == matrix.cols(),
            "A precomputed kernel must be dense and square.");
    return matrix;
  }
  matrix.fold = named<pairwise::Fold>(formula.attr("fold"),
                                      {"dot", "squared_distance", "manhattan", "chebyshev"});
  matrix.link = {
      named<pairwise::LinkKind>(formula.attr("link"),
                                {"identity", "root", "decay", "power", "tanh"}),
      formula.attr("gamma").cast<double>(),
      formula.attr("coef0").cast<double>(),
      formula.attr("degree").cast<Index>(),
  };
  matrix.survey();
  return matrix;
}

}  // namespace fastml::bindings
