#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <type_traits>

#include "base/index.hpp"

namespace fastml {

inline constexpr std::size_t kCacheLine = 64;

// Cache-line aligned memory, to be released with std::free. Throws OutOfMemory.
void* allocate_aligned(Index count, std::size_t element_size);

// Aligned working memory. Unlike std::vector it is not zeroed, so that the thread that fills a
// page is the first to touch it.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  explicit Buffer(Index size)
      : data_(static_cast<T*>(allocate_aligned(size, sizeof(T)))), size_(size) {}
  Buffer(Index size, T value) : Buffer(size) { std::fill_n(data(), size, value); }

  // Makes room for `size` elements. The contents are lost if it grows.
  void ensure(Index size) {
    if (size > size_) *this = Buffer(size);
  }

  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  Index size() const { return size_; }
  T& operator[](Index i) { return data()[i]; }
  const T& operator[](Index i) const { return data()[i]; }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }

 private:
  struct Free {
    void operator()(T* pointer) const { std::free(pointer); }
  };

  std::unique_ptr<T, Free> data_;
  Index size_ = 0;
};

}  // namespace fastml
