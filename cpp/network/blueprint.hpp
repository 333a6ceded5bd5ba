// From descriptions of layers, which may come from a crafted file, to checked layers.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "network/layer.hpp"

namespace fastml::network {

template <class T>
struct Blueprint {
  std::string kind;
  Shape in;
  Shape out;
  Activation activation;
  // What these hold depends on the kind; see blueprint.cpp.
  std::vector<Index> sizes;
  std::vector<double> numbers;
  std::vector<std::span<T>> arrays;
};

// `place` is the layer's position in its network.
template <class T>
LayerPointer<T> build_layer(const Blueprint<T>& blueprint, Index place);

}  // namespace fastml::network
