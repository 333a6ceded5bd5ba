// Between NumPy or SciPy arrays and the kernels' views. Nothing here converts or copies: a wrong
// dtype or layout is an error, so a view lives as long as the Python object that it came from.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "base/matrix.hpp"
#include "bindings/bind.hpp"

namespace fastml::bindings {

inline constexpr Index kAnySize = -1;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

// Throws unless `object` is an aligned C-contiguous array of this dtype and shape.
py::array checked_array(py::handle object, const char* name, const py::dtype& dtype,
                        std::initializer_list<Index> shape, bool writable);

// T is const for inputs; a view of plain T needs a writable array.
template <class T>
std::span<T> vector_view(py::handle object, const char* name, Index size = kAnySize) {
  const py::array array = checked_array(object, name, py::dtype::of<std::remove_const_t<T>>(),
                                        {size}, !std::is_const_v<T>);
  return {static_cast<T*>(const_cast<void*>(array.data())), static_cast<std::size_t>(array.size())};
}

// Empty for None.
template <class T>
std::span<T> optional_vector_view(py::handle object, const char* name, Index size = kAnySize) {
  return object.is_none() ? std::span<T>{} : vector_view<T>(object, name, size);
}

template <class T>
MatrixView<T> matrix_view(py::handle object, const char* name, Index rows = kAnySize,
                          Index cols = kAnySize) {
  const py::array array = checked_array(object, name, py::dtype::of<std::remove_const_t<T>>(),
                                        {rows, cols}, !std::is_const_v<T>);
  return {static_cast<T*>(const_cast<void*>(array.data())), array.shape(0), array.shape(1)};
}

// Throws unless every value can index an array of `size` elements.
template <class T>
void require_indices(std::span<const T> values, Index size, const char* message) {
  require(std::ranges::all_of(values, [&](Index value) { return 0 <= value && value < size; }),
          message);
}

void check_csr_structure(std::span<const Index> row_starts, std::span<const std::int32_t> columns,
                         Index cols);

// `object` is a fastml._base.sparse.Csr. Its structure is checked in full.
template <class T>
CsrView<T> csr_view(py::handle object, const char* name, Index cols = kAnySize) {
  const auto values = vector_view<const T>(object.attr("values"), name);
  const auto columns = vector_view<const std::int32_t>(object.attr("columns"), name, values.size());
  const auto row_starts = vector_view<const Index>(object.attr("row_starts"), name);
  const auto width = object.attr("n_columns").cast<Index>();
  require(cols == kAnySize || cols == width, "A sparse matrix has the wrong number of columns.");
  check_csr_structure(row_starts, columns, width);
  return {values.data(), columns.data(), row_starts.data(), std::ssize(row_starts) - 1, width};
}

inline bool is_dense(py::handle rows) { return py::isinstance<py::array>(rows); }

// Returns function(T{}), T being float or double as `rows` (an array or a Csr) holds.
template <class Function>
auto with_float_type(py::handle rows, const Function& function) {
  const bool single = is_dense(rows) ? py::isinstance<py::array_t<float>>(rows)
                                     : py::isinstance<py::array_t<float>>(rows.attr("values"));
  return single ? function(float{}) : function(double{});
}

// Returns function(view) for the MatrixView or CsrView, of float or double, that fits `rows`.
template <class Function>
auto with_rows(py::handle rows, const char* name, const Function& function) {
  return with_float_type(rows, [&]<class T>(T) {
    return is_dense(rows) ? function(matrix_view<const T>(rows, name))
                          : function(csr_view<T>(rows, name));
  });
}

// Hands the memory of a std::vector or a Buffer to NumPy.
template <class Container>
auto to_array(Container values) {
  using T = std::remove_reference_t<decltype(*values.data())>;
  auto owner = std::make_unique<Container>(std::move(values));
  const py::capsule capsule(owner.get(), [](void* held) { delete static_cast<Container*>(held); });
  Container* held = owner.release();
  return Array<T>(static_cast<py::ssize_t>(held->size()), held->data(), capsule);
}

}  // namespace fastml::bindings
