#include "bindings/arrays.hpp"

#include <string>

#include "sparse/structure.hpp"

namespace fastml::bindings {

py::array checked_array(py::handle object, const char* name, const py::dtype& dtype,
                        std::initializer_list<Index> shape, bool writable) {
  const auto fail = [&](const std::string& problem) {
    throw py::value_error(std::string(name) + " must " + problem + ".");
  };
  if (!py::isinstance<py::array>(object)) fail("be a NumPy array");
  const auto array = py::reinterpret_borrow<py::array>(object);
  if (!array.dtype().is(dtype) && !array.dtype().equal(dtype)) {
    fail("have dtype " + std::string(py::str(dtype)) + ", not " +
         std::string(py::str(array.dtype())));
  }
  if (array.ndim() != std::ssize(shape)) {
    fail("have " + std::to_string(shape.size()) + " dimensions");
  }
  for (py::ssize_t axis = 0; const Index size : shape) {
    if (size != kAnySize && array.shape(axis) != size) {
      fail("have length " + std::to_string(size) + " along axis " + std::to_string(axis) +
           ", not " + std::to_string(array.shape(axis)));
    }
    ++axis;
  }
  if (!(array.flags() & py::array::c_style)) fail("be C-contiguous");
  if (array.size() > 0 && reinterpret_cast<std::uintptr_t>(array.data()) % dtype.alignment() != 0) {
    fail("be aligned");
  }
  if (writable && !array.writeable()) fail("be writable");
  return array;
}

void check_csr_structure(std::span<const Index> row_starts, std::span<const std::int32_t> columns,
                         Index cols) {
  require(sparse::is_canonical(row_starts, columns, cols),
          "A sparse matrix has a malformed index pointer, or column indices that are out of range "
          "or out of order.");
}

}  // namespace fastml::bindings
