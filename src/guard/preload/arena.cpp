#include "guard/preload/arena.hpp"

#include <cstdint>
#include <cstdlib>
#include <new>

namespace memfit::guard {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local Arena* innermost = nullptr;

}  // namespace

Arena::Arena(std::span<std::byte> memory) : memory_(memory), outer_(innermost) { innermost = this; }

Arena::~Arena() { innermost = outer_; }

void* Arena::allocate(std::size_t size) {
  constexpr std::size_t kAlignment = alignof(std::max_align_t);
  if (size >= memory_.size() - used_) {
    return nullptr;
  }
  void* block = memory_.data() + used_;
  used_ += (size / kAlignment + 1) * kAlignment;
  return block;
}

bool Arena::owns(const void* block) const {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(block) - reinterpret_cast<std::uintptr_t>(memory_.data());
  return offset < memory_.size() || (outer_ != nullptr && outer_->owns(block));
}

}  // namespace memfit::guard

using memfit::guard::innermost;

void* operator new(std::size_t size) {
  void* block = innermost != nullptr ? innermost->allocate(size) : nullptr;
  if (block == nullptr) {
    block = std::malloc(size + 1);
  }
  if (block == nullptr) {
    throw std::bad_alloc();
  }
  return block;
}

void operator delete(void* block) noexcept {
  if (innermost == nullptr || !innermost->owns(block)) {
    std::free(block);
  }
}

void operator delete(void* block, std::size_t /*size*/) noexcept { operator delete(block); }
