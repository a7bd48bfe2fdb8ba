#pragma once

#include <cstring>

#include "guard/calls/request.hpp"

namespace memfit::guard {

/// The thread that called a hook.
class LocalCaller final : public Caller {
 public:
  [[nodiscard]] Thread thread() const override { return {}; }

  [[nodiscard]] std::optional<std::string> read_text(Address from) const override {
    return from == 0 ? std::nullopt : std::optional<std::string>(reinterpret_cast<char*>(from));
  }

  [[nodiscard]] bool read(Address from, void* to, std::size_t size) const override {
    return from != 0 && std::memcpy(to, reinterpret_cast<void*>(from), size) != nullptr;
  }

  [[nodiscard]] bool write(Address to, const void* from, std::size_t size) const override {
    return to != 0 && std::memcpy(reinterpret_cast<void*>(to), from, size) != nullptr;
  }
};

}  // namespace memfit::guard
