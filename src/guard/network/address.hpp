// Internet addresses, with IPv4 kept in its IPv6-mapped form so that the two compare.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace memfit::guard {

struct Host {
  std::array<std::uint8_t, 16> bytes{};

  /// From 4 or 16 bytes in network order.
  static Host from_bytes(const void* data, std::size_t size);
  /// Empty unless `text` is a numeric address.
  static std::optional<Host> parse(std::string_view text);
  static Host loopback(bool version4);

  [[nodiscard]] bool is_version4() const;
  [[nodiscard]] bool is_wildcard() const;
  [[nodiscard]] bool is_this_machine() const;
  [[nodiscard]] std::string text() const;
  bool operator==(const Host&) const = default;
};

struct Endpoint {
  Host host;
  std::uint16_t port = 0;

  /// Empty for other families, and for an address that is cut short.
  static std::optional<Endpoint> from(const sockaddr* address, std::size_t size);
  [[nodiscard]] std::string text() const;
};

}  // namespace memfit::guard
