#include "base/buffer.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <limits>

#include "base/errors.hpp"

namespace fastml {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr double kMostBytes = static_cast<double>(std::numeric_limits<Index>::max()) / 2;

}  // namespace

void* allocate_aligned(Index count, std::size_t element_size) {
  const double wanted = static_cast<double>(count) * static_cast<double>(element_size);
  if (count < 0 || wanted > kMostBytes) throw OutOfMemory(wanted);

  const std::size_t bytes = std::max<std::size_t>(count * element_size, 1);
  // Faulting in 4 kB pages one by one can cost more than the pass that fills them.
  const bool huge = bytes >= 2 * kHugePage;
  // Before 2.38, glibc's posix_memalign never reuses a freed block of the same size, so a kernel
  // that is called in rounds leaves a trail of them. malloc does, and such a block is aligned.
  void* memory = huge ? nullptr : std::malloc(bytes);
  if (memory && reinterpret_cast<std::uintptr_t>(memory) % kCacheLine == 0) return memory;
  std::free(memory);
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes) != 0) throw OutOfMemory(wanted);
#ifdef MADV_HUGEPAGE
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace fastml
