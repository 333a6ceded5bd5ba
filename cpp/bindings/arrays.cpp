#include "bindings/arrays.hpp"

#include <string>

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
  constexpr Index kRowBlock = 1024;
  const Index stored = std::ssize(columns);
  require(!row_starts.empty() && row_starts[0] == 0 && cols >= 0,
          "A sparse matrix has a malformed index pointer.");
  parallel_blocks(std::ssize(row_starts) - 1, kRowBlock, threads_for(stored), [&](Range rows, int) {
    // Columns may fall only where a row starts. Counting falls needs no loop per row, whose end
    // would be mispredicted.
    const Index first = row_starts[rows.begin], last = row_starts[rows.end];
    Index falls = 0;
    bool in_range = true;
    for (Index i = rows.begin; i < rows.end; ++i) {
      const Index begin = row_starts[i], end = row_starts[i + 1];
      require(0 <= begin && begin <= end && end <= stored,
              "A sparse matrix has a malformed index pointer.");
      if (begin == end) continue;
      in_range &= columns[begin] >= 0;
      in_range &= columns[end - 1] < cols;
      if (begin > first) falls -= columns[begin - 1] >= columns[begin];
    }
    for (Index at = first + 1; at < last; ++at) falls += columns[at - 1] >= columns[at];
    require(in_range && falls == 0,
            "A sparse matrix has column indices that are out of range or out of order.");
  });
}

}  // namespace fastml::bindings
