// The kinds of KernelColumns, and what they share.
#pragma once

#include "pairwise/kernel_math.hpp"
#include "pairwise/kernel_matrix.hpp"

namespace fastml::pairwise {

std::unique_ptr<KernelColumns> make_dense_columns(const KernelMatrix& matrix);
// These are read in blocks of `block` columns.
std::unique_ptr<KernelColumns> make_sparse_columns(const KernelMatrix& matrix,
                                                   Index block = kReferenceBlock);

// |x|^2 + |y|^2 - 2 x.y is trusted only above this share of |x|^2 + |y|^2. That bounds the loss to
// cancellation: 6 of a float's 24 bits, or 10 of a double's 53.
template <class T>
inline constexpr double kTrustedShare = sizeof(T) == sizeof(float) ? 0x1p-6 : 0x1p-10;

// Turns a row of dot products, folded in T, into squared distances. Close calls are replaced by
// direct(j).
template <class T, class Direct>
void dots_to_distances(const simd::KernelMath& math, std::span<double> values, double norm,
                       const double* norms, const Direct& direct) {
  const Index count = std::ssize(values);
  if (math.dots_to_distances(values.data(), count, norm, norms, kTrustedShare<T>)) return;
  for (Index j = 0; j < count; ++j) {
    if (!(values[j] > (norms[j] + norm) * kTrustedShare<T>)) values[j] = direct(j);
  }
}

}  // namespace fastml::pairwise
