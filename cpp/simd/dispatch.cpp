#include "simd/dispatch.hpp"

#include <atomic>

#include "base/errors.hpp"

namespace fastml::simd {
namespace {

#if defined(__x86_64__)

Level detect_level() {
  __builtin_cpu_init();
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))) {
    return Level::baseline;
  }
  if (!(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))) {
    return Level::avx2;
  }
  return __builtin_cpu_supports("avx512vnni") ? Level::avx512_vnni : Level::avx512;
}

#else

Level detect_level() { return Level::baseline; }

#endif

std::atomic<Level> active{best_level()};

}  // namespace

Level best_level() {
  static const Level best = detect_level();
  return best;
}

Level active_level() { return active.load(std::memory_order_relaxed); }

void set_level(Level level) {
  require(level <= best_level(), "This CPU does not support that instruction set.");
  active = level;
}

}  // namespace fastml::simd
