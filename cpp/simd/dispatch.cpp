#include "simd/dispatch.hpp"

#include <atomic>

#include "base/errors.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace fastml::simd {
namespace {

#if defined(__x86_64__)

// Linux hands out the tile registers only on request.
bool enable_amx() {
#if defined(__linux__)
  constexpr unsigned kBf16TileAndInt8 = 1u << 22 | 1u << 24 | 1u << 25;
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
         (edx & kBf16TileAndInt8) == kBf16TileAndInt8 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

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
  if (!__builtin_cpu_supports("avx512vnni")) return Level::avx512;
  return enable_amx() ? Level::amx : Level::avx512_vnni;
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
