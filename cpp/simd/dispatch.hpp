// Chooses, at run time, among the copies of each vector routine.
//
// A family of routines is a struct of function pointers in `name.hpp`, with one static instance
// per compiled level. `name.simd.cpp` is compiled once per level and defines that level's
// instance. simd/row_math.hpp is a short example.
#pragma once

#include <type_traits>

namespace fastml::simd {

// Each level includes those before it. The last shares the avx512 objects: a routine that needs
// its instructions enables them with a target attribute, and its caller checks active_level().
enum class Level { baseline, avx2, avx512, avx512_vnni };

inline constexpr const char* kLevelNames[] = {"baseline", "avx2", "avx512", "avx512_vnni"};

// The highest level that both the CPU and the operating system support.
Level best_level();
Level active_level();
// Not to be called while a kernel runs: packed data is laid out for one level.
void set_level(Level level);

template <class Table>
const Table& routines() {
#if defined(__x86_64__)
  const Level level = active_level();
  if (level >= Level::avx512) return Table::avx512;
  if (level == Level::avx2) return Table::avx2;
#endif
  return Table::baseline;
}

// The base of a table whose routines exist for float and for double.
template <template <class> class Routines>
struct PerType {
  Routines<float> f32;
  Routines<double> f64;
};

template <class Table, class T>
const auto& routines() {
  if constexpr (std::is_same_v<T, float>) {
    return routines<Table>().f32;
  } else {
    static_assert(std::is_same_v<T, double>);
    return routines<Table>().f64;
  }
}

}  // namespace fastml::simd
