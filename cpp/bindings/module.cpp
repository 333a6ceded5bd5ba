#include <string>
#include <utility>
#include <vector>

#include "bindings/bind.hpp"

namespace fastml::bindings {
namespace {

auto& submodules() {
  static std::vector<std::pair<const char*, void (*)(py::module_&)>> registered;
  return registered;
}

}  // namespace

Submodule::Submodule(const char* name, void (*define)(py::module_&)) {
  submodules().emplace_back(name, define);
}

bool python_interrupted() {
  const py::gil_scoped_acquire acquire;
  return PyErr_CheckSignals() != 0;
}

}  // namespace fastml::bindings

PYBIND11_MODULE(_core, core) {
  core.doc() = "The compiled kernels of fastml. Private: use the estimators.";
  for (const auto& [name, define] : fastml::bindings::submodules()) {
    auto submodule = core.def_submodule(name);
    define(submodule);
  }
}
