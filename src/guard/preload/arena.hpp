// open() and its kin may be called from signal handlers and from inside an allocator, where malloc
// would deadlock. So this library's operator new takes from the innermost Arena while that lasts.
#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace memfit::guard {

/// Nothing allocated during its life may be freed after it.
class Arena {
 public:
  explicit Arena(std::span<std::byte> memory);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Null when it is full.
  void* allocate(std::size_t size);
  /// Whether `block` belongs to this arena or to one around it.
  [[nodiscard]] bool owns(const void* block) const;

 private:
  std::span<std::byte> memory_;
  std::size_t used_ = 0;
  Arena* outer_;
};

/// Enough for a call on a path of ordinary length.
class StackArena {
  alignas(std::max_align_t) std::array<std::byte, 8192> memory_;
  Arena arena_{memory_};
};

}  // namespace memfit::guard
