#include "linear/one_score.hpp"

#include "simd/vector.hpp"

namespace fastml::linear {
namespace {

using namespace simd;

constexpr int kWide = kLanes<double>;
// Rows taken together share the loads of the centre, and are separate streams from memory.
constexpr int kGroup = 4;

// Each half fetches half of the rows of the next block.
template <int rows, class T>
FASTML_INLINE void fetch(const CentredBlock<T>& block, const T* at, int half) {
  for (int i = half; i < rows; i += 2)
    __builtin_prefetch(at + block.ahead + i * block.stride, 0, 2);
}

template <int rows, class T>
FASTML_INLINE void score_rows(const CentredBlock<T>& block, const T* x, const double* coefficients,
                              double* scores) {
  Vec<double> sums[rows] = {};
  const Index whole = block.cols / kWide * kWide;
  for (Index j = 0; j < whole; j += kWide) {
    fetch<rows>(block, x + j, 0);
    const Vec<double> centre = load(block.centre + j), factors = load(coefficients + j);
    for (int i = 0; i < rows; ++i) {
      sums[i] += (load_as<double>(x + i * block.stride + j) - centre) * factors;
    }
  }
  for (int i = 0; i < rows; ++i) {
    double sum = reduce_sum(sums[i]);
    for (Index j = whole; j < block.cols; ++j) {
      sum += (x[i * block.stride + j] - block.centre[j]) * coefficients[j];
    }
    scores[i] = sum;
  }
}

template <int rows, class T>
FASTML_INLINE void add_rows(const CentredBlock<T>& block, const T* x, const double* multipliers,
                            double* __restrict sums) {
  const Index whole = block.cols / kWide * kWide;
  for (Index j = 0; j < whole; j += kWide) {
    fetch<rows>(block, x + j, 1);
    const Vec<double> centre = load(block.centre + j);
    Vec<double> sum = load(sums + j);
    for (int i = 0; i < rows; ++i) {
      sum += multipliers[i] * (load_as<double>(x + i * block.stride + j) - centre);
    }
    store(sums + j, sum);
  }
  for (Index j = whole; j < block.cols; ++j) {
    double sum = 0;
    for (int i = 0; i < rows; ++i)
      sum += multipliers[i] * (x[i * block.stride + j] - block.centre[j]);
    sums[j] += sum;
  }
}

template <class T>
void score(const CentredBlock<T>& given, const double* coefficients, double* scores) {
  const CentredBlock<T> block = given;
  Index i = 0;
  for (; i + kGroup <= block.rows; i += kGroup) {
    score_rows<kGroup>(block, block.data + i * block.stride, coefficients, scores + i);
  }
  for (; i < block.rows; ++i)
    score_rows<1>(block, block.data + i * block.stride, coefficients, scores + i);
}

template <class T>
void add(const CentredBlock<T>& given, const double* multipliers, double* sums) {
  const CentredBlock<T> block = given;
  Index i = 0;
  for (; i + kGroup <= block.rows; i += kGroup) {
    add_rows<kGroup>(block, block.data + i * block.stride, multipliers + i, sums);
  }
  for (; i < block.rows; ++i)
    add_rows<1>(block, block.data + i * block.stride, multipliers + i, sums);
}

}  // namespace

constinit const OneScoreTable OneScoreTable::FASTML_SIMD_LEVEL{
    {OneScoreRoutines<float>{score<float>, add<float>},
     OneScoreRoutines<double>{score<double>, add<double>}}};

}  // namespace fastml::linear
