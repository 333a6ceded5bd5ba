#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>

#include "bindings/bind.hpp"

namespace fastml::bindings {

// The member called `name` of an enumeration whose members have these names, in order.
template <class Enum>
Enum named(const std::string& name, std::initializer_list<const char*> names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw py::value_error("Unknown option '" + name + "'.");
  return static_cast<Enum>(found - names.begin());
}

template <class Enum>
Enum named(py::handle name, std::initializer_list<const char*> names) {
  return named<Enum>(name.cast<std::string>(), names);
}

}  // namespace fastml::bindings
