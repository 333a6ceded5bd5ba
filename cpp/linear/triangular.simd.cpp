#include "linear/triangular.hpp"

#include "simd/vector.hpp"

namespace fastml::linear {
namespace {

using namespace simd;

// Rows are taken in strips as high as a vector is long, so that the rest of each is whole vectors.
// The first strip takes the remainder.
constexpr int kWide = kLanes<float>;

template <class Height>
FASTML_INLINE void forward(const float* upper, Index stride, Index size, float* vector, Index first,
                           Height height) {
  float known[kWide];
  for (Index i = 0; i < height; ++i) known[i] = vector[first + i];
  for (Index i = 0; i < height; ++i) {
    const float* row = upper + (first + i) * stride + first;
    vector[first + i] = known[i] *= 1 / row[i];
    for (Index j = i + 1; j < height; ++j) known[j] -= known[i] * row[j];
  }
  for (Index j = first + height; j < size; j += kWide) {
    Vec<float> rest = load(vector + j);
    for (Index i = 0; i < height; ++i) rest -= known[i] * load(upper + (first + i) * stride + j);
    store(vector + j, rest);
  }
}

template <class Height>
FASTML_INLINE void backward(const float* upper, Index stride, Index size, float* vector,
                            Index first, Height height) {
  Vec<float> sums[kWide] = {};
  for (Index j = first + height; j < size; j += kWide) {
    for (Index i = 0; i < height; ++i)
      sums[i] += load(vector + j) * load(upper + (first + i) * stride + j);
  }
  for (Index i = height - 1; i >= 0; --i) {
    const float* row = upper + (first + i) * stride + first;
    float rest = vector[first + i] - reduce_sum(sums[i]);
    for (Index j = height - 1; j > i; --j) rest -= row[j] * vector[first + j];
    vector[first + i] = rest * (1 / row[i]);
  }
}

struct Full {
  FASTML_INLINE operator Index() const { return kWide; }
};

void solve_both(const float* upper, Index stride, Index size, float* vector) {
  const Index head = size % kWide;
  forward(upper, stride, size, vector, 0, head);
  for (Index first = head; first < size; first += kWide)
    forward(upper, stride, size, vector, first, Full{});
  for (Index first = size - kWide; first >= 0; first -= kWide)
    backward(upper, stride, size, vector, first, Full{});
  backward(upper, stride, size, vector, 0, head);
}

}  // namespace

constinit const TriangularTable TriangularTable::FASTML_SIMD_LEVEL{solve_both};

}  // namespace fastml::linear
