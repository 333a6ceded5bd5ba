#include "pairwise/kernel_math.hpp"

#include "simd/elementary.hpp"

namespace fastml::simd {
namespace {

using V = Vec<double>;
constexpr int kWide = kLanes<double>;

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

#if defined(__AVX512F__)

// With a table in registers, 2^t = 2^(n/16) 2^r needs only
// a short series. The error is of the size that rounding gamma v causes anyway.
void decay(double* values, Index count, double gamma) {
  static constexpr double kSixteenths[] = {
      0x1.0000000000000p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
      0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0,
      0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f090p+0,
      0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
  // Adding this leaves the nearest sixteenth in the low bits of the mantissa.
  constexpr double kRounder = 0x1.8p48;
  // Smaller powers become 0, which spares later arithmetic the cost of denormals.
  constexpr double kLowestPower = -1020;
  constexpr double kLn2 = 0.6931471805599453;
  constexpr double c1 = kLn2, c2 = c1 * kLn2 / 2, c3 = c2 * kLn2 / 3, c4 = c3 * kLn2 / 4,
                   c5 = c4 * kLn2 / 5, c6 = c5 * kLn2 / 6;
  const V low = load(kSixteenths), high = load(kSixteenths + kWide);
  const double rate = max(gamma / -kLn2, -__DBL_MAX__);
  transform(values, count, [&](V v) -> V {
    const V t = v * rate;
    const V shifted = t + kRounder;
    const V rounded = shifted - kRounder;
    const V r = t - rounded;
    const V series = 1 + r * (c1 + r * (c2 + r * (c3 + r * (c4 + r * (c5 + r * c6)))));
    const V fraction = _mm512_permutex2var_pd(low, (__m512i)shifted, high);
    const __mmask8 normal = _mm512_cmp_pd_mask(t, broadcast(kLowestPower), _CMP_NLT_UQ);
    return _mm512_maskz_scalef_pd(normal, series * fraction, rounded);
  });
}

#else

void decay(double* values, Index count, double gamma) {
  constexpr int kInStep = kVectorRegisters / 4;
  Index j = 0;
  for (; j + kInStep * kWide <= count; j += kInStep * kWide) {
    V x[kInStep];
    for (int v = 0; v < kInStep; ++v) x[v] = load(values + j + v * kWide) * -gamma;
    exp_each(x);
    for (int v = 0; v < kInStep; ++v) store(values + j + v * kWide, x[v]);
  }
  transform(values + j, count - j, [=](V v) { return exp(v * -gamma); });
}

#endif

void add_list(double* __restrict out, double weight, const double* values,
              const std::uint16_t* members, Index count) {
  if (members) {
#pragma GCC unroll 4
    for (Index j = 0; j < count; ++j) out[members[j]] += weight * values[j];
  } else {
    for (Index j = 0; j < count; ++j) out[j] += weight * values[j];
  }
}

void apply_function(const pairwise::Link& link, double* values, Index count) {
  const double gamma = link.gamma, coef0 = link.coef0;
  const Index degree = link.degree;
  switch (link.kind) {
    case pairwise::LinkKind::identity:
      return;
    case pairwise::LinkKind::root:
      return transform(values, count, [](V v) { return sqrt(v); });
    case pairwise::LinkKind::decay:
      return decay(values, count, gamma);
    case pairwise::LinkKind::power:
      return transform(values, count, [=](V v) { return power(v * gamma + coef0, degree); });
    case pairwise::LinkKind::tanh:
      return transform(values, count, [=](V v) { return tanh(v * gamma + coef0); });
  }
}

void apply_link(const pairwise::Link& link, double* values, Index count) {
  apply_function(link, values, count);
  // The last bit of this number is worth one step.
  const double rounder = 0x1.8p52 * link.step;
  if (rounder > 0) transform(values, count, [=](V v) { return (v + rounder) - rounder; });
}

}  // namespace

constinit const KernelMath KernelMath::FASTML_SIMD_LEVEL{
    .widen = simd::widen,
    .dots_to_distances = simd::dots_to_distances,
    .add_list = simd::add_list,
    .apply_link = simd::apply_link,
};

}  // namespace fastml::simd
