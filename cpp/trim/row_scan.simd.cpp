#include "trim/row_scan.hpp"

#include "simd/vector.hpp"

namespace fastml::simd {
namespace {

constexpr int kWide = kLanes<double>;
// Rows in flight share the loads of the weights, and hide the latency of each other's sums.
constexpr int kRowsInFlight = 4;
// The scan is bound by memory, and the hardware prefetcher stops at each page.
constexpr Index kPrefetchBytes = 4096;

template <int height, class T>
FASTML_INLINE void residuals_of(const T* x, const double* y, Index cols, const double* centre,
                                const double* weights, double offset, double* out) {
  Vec<double> sums[height] = {};
  Index j = 0;
  for (; j + kWide <= cols; j += kWide) {
    const Vec<double> shift = load(centre + j), weight = load(weights + j);
    for (int i = 0; i < height; ++i) {
      __builtin_prefetch(reinterpret_cast<const char*>(x + i * cols + j) + kPrefetchBytes);
      sums[i] += (load_as<double>(x + i * cols + j) - shift) * weight;
    }
  }
  for (int i = 0; i < height; ++i) {
    double sum = reduce_sum(sums[i]);
    for (Index k = j; k < cols; ++k) sum += (x[i * cols + k] - centre[k]) * weights[k];
    out[i] = y[i] - offset - sum;
  }
}

template <class T>
void residuals(const T* x, const double* y, Index rows, Index cols, const double* centre,
               const double* weights, double offset, double* out) {
  Index i = 0;
  for (; i + kRowsInFlight <= rows; i += kRowsInFlight) {
    residuals_of<kRowsInFlight>(x + i * cols, y + i, cols, centre, weights, offset, out + i);
  }
  for (; i < rows; ++i) {
    residuals_of<1>(x + i * cols, y + i, cols, centre, weights, offset, out + i);
  }
}

template <class T>
void count_outside(const T* x, Index rows, Index cols, const double* low, const double* high,
                   double* out) {
  for (Index i = 0; i < rows; ++i, x += cols) {
    Vec<double> counts{};
    Index j = 0;
    for (; j + kWide <= cols; j += kWide) {
      const Vec<double> values = load_as<double>(x + j);
      const Vec<double> clipped = min(max(values, load(low + j)), load(high + j));
      counts = clipped == values ? counts : counts + 1.0;
    }
    Index rest = 0;
    for (; j < cols; ++j) rest += (x[j] < low[j]) | (x[j] > high[j]);
    out[i] = reduce_sum(counts) + static_cast<double>(rest);
  }
}

template <class T>
constexpr RowScan<T> kRoutines{residuals<T>, count_outside<T>};

}  // namespace

constinit const RowScanTable RowScanTable::FASTML_SIMD_LEVEL{{kRoutines<float>, kRoutines<double>}};

}  // namespace fastml::simd
