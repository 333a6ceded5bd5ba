#include "pairwise/kernel_math.hpp"

#include "simd/elementary.hpp"

namespace fastml::simd {
namespace {

using V = Vec<double>;
constexpr int kWide = kLanes<double>;

template <class From, class To>
double centre_row(const From* row, const To* centre, To* out, Index count) {
  Vec<To> squares{};
  Index k = 0;
  for (; k + kLanes<To> <= count; k += kLanes<To>) {
    const Vec<To> centred = load_as<To>(row + k) - load(centre + k);
    store(out + k, centred);
    squares += centred * centred;
  }
  double norm = reduce_sum(squares);
  for (; k < count; ++k) {
    out[k] = row[k] - centre[k];
    norm += double{out[k]} * out[k];
  }
  return norm;
}

void widen(const float* values, double* out, Index count) {
  Index j = 0;
  for (; j + kWide <= count; j += kWide) store(out + j, load_as<double>(values + j));
  for (; j < count; ++j) out[j] = values[j];
}

bool dots_to_distances(double* values, Index count, double norm, const double* norms,
                       double share) {
  unsigned doubtful = 0;
  const auto convert = [&](V dots, V others) {
    const V sum = others + norm;
    const V distances = sum - 2 * dots;
    // The NaN that an overflow leaves becomes 0, which is doubtful too.
    doubtful |= less_equal_bits(max(distances, V{}), sum * share);
    return distances;
  };
  Index j = 0;
  for (; j + kWide <= count; j += kWide) {
    store(values + j, convert(load(values + j), load(norms + j)));
  }
  if (const Index rest = count - j) {
    store_first(values + j, rest,
                convert(load_first(values + j, rest), load_first(norms + j, rest, 1.0)));
  }
  return doubtful == 0;
}

FASTML_INLINE V power(V base, Index exponent) {
  V result = broadcast(1.0);
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2) result *= base;
  }
  return result;
}

void apply_link(const pairwise::Link& link, double* values, Index count) {
  const double gamma = link.gamma, coef0 = link.coef0;
  const Index degree = link.degree;
  switch (link.kind) {
    case pairwise::LinkKind::identity:
      return;
    case pairwise::LinkKind::root:
      return transform(values, count, [](V v) { return sqrt(v); });
    case pairwise::LinkKind::decay:
      return transform(values, count, [=](V v) { return exp(v * -gamma); });
    case pairwise::LinkKind::power:
      return transform(values, count, [=](V v) { return power(v * gamma + coef0, degree); });
    case pairwise::LinkKind::tanh:
      return transform(values, count, [=](V v) { return tanh(v * gamma + coef0); });
  }
}

}  // namespace

constinit const KernelMath KernelMath::FASTML_SIMD_LEVEL{
    .centre_floats = centre_row<float, float>,
    .centre_widened = centre_row<float, double>,
    .centre_doubles = centre_row<double, double>,
    .widen = simd::widen,
    .dots_to_distances = simd::dots_to_distances,
    .apply_link = simd::apply_link,
};

}  // namespace fastml::simd
