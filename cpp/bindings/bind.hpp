// What every binding file needs: registration, and running a kernel without the GIL.
#pragma once

#include <pybind11/pybind11.h>

#include "base/errors.hpp"
#include "base/parallel.hpp"

namespace fastml::bindings {

namespace py = pybind11;
using namespace py::literals;

// A file-level `const Submodule svm("svm", bind_svm);` adds fastml._core.svm, whose types go in
// python/fastml/_core/svm.pyi.
struct Submodule {
  Submodule(const char* name, void (*define)(py::module_&));
};

// Runs Python's signal handlers. If one raises, its exception stays set on this thread.
bool python_interrupted();

// Returns kernel(), run without the GIL and open to Ctrl-C. Take views of arrays beforehand.
template <class Kernel>
auto run_kernel(const Kernel& kernel) {
  try {
    const py::gil_scoped_release release;
    const Job job(python_interrupted);
    return kernel();
  } catch (...) {
    if (PyErr_Occurred()) throw py::error_already_set();
    throw;
  }
}

}  // namespace fastml::bindings
