#include "moments/pack.hpp"

#include "simd/vector.hpp"

namespace fastml::simd {
namespace {

constexpr int kWide = kLanes<double>;

template <class T, class Out>
void pack(const T* row, const double* shift, double scale, Index count, Out* out,
          Index slab_stride) {
  for (; count > 0; count -= kSlabWidth, row += kSlabWidth, shift += kSlabWidth) {
    const Index width = min(count, kSlabWidth);
    const auto pack_vector = [&](Index j) {
      const Vec<double> centred = scale * (load_as<double>(row + j) - load(shift + j));
      const auto converted = __builtin_convertvector(centred, Vec<Out, kWide>);
      __builtin_memcpy(out + j, &converted, sizeof converted);
    };
    if (width >= kWide) {
      for (Index j = 0; j + kWide < width; j += kWide) pack_vector(j);
      pack_vector(width - kWide);
    } else {
      for (Index j = 0; j < width; ++j) out[j] = static_cast<Out>(scale * (row[j] - shift[j]));
    }
    if (count > kSlabWidth) out += slab_stride;
  }
}

template <class T>
constexpr PackRoutines<T> kRoutines{pack<T, float>, pack<T, double>};

}  // namespace

constinit const PackTable PackTable::FASTML_SIMD_LEVEL{{kRoutines<float>, kRoutines<double>}};

}  // namespace fastml::simd
