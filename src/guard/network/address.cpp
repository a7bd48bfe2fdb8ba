#include "guard/network/address.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace memfit::guard {
namespace {

constexpr std::array<std::uint8_t, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::size_t kVersion4Start = kMappedPrefix.size();

}  // namespace

Host Host::from_bytes(const void* data, std::size_t size) {
  Host host;
  std::ranges::copy(kMappedPrefix, host.bytes.begin());
  std::memcpy(host.bytes.data() + host.bytes.size() - size, data, size);
  return host;
}

std::optional<Host> Host::parse(std::string_view text) {
  const std::string without_zone(text.substr(0, text.find('%')));
  in6_addr parsed{};
  if (inet_pton(AF_INET, without_zone.c_str(), &parsed) == 1) {
    return from_bytes(&parsed, sizeof(in_addr));
  }
  if (inet_pton(AF_INET6, without_zone.c_str(), &parsed) == 1) {
    return from_bytes(&parsed, sizeof parsed);
  }
  return std::nullopt;
}

Host Host::loopback(bool version4) { return *parse(version4 ? "127.0.0.1" : "::1"); }

bool Host::is_version4() const {
  return std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), bytes.begin());
}

bool Host::is_wildcard() const {
  return std::all_of(bytes.begin() + (is_version4() ? kVersion4Start : 0), bytes.end(),
                     [](std::uint8_t byte) { return byte == 0; });
}

bool Host::is_this_machine() const {
  if (is_wildcard() || *this == loopback(false) ||
      (is_version4() && bytes[kVersion4Start] == IN_LOOPBACKNET)) {
    return true;
  }
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) {
    return false;
  }
  bool found = false;
  for (const ifaddrs* next = interfaces; next != nullptr && !found; next = next->ifa_next) {
    const std::optional<Endpoint> own = Endpoint::from(next->ifa_addr, sizeof(sockaddr_in6));
    found = own && own->host == *this;
  }
  freeifaddrs(interfaces);
  return found;
}

std::string Host::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(is_version4() ? AF_INET : AF_INET6, bytes.data() + (is_version4() ? kVersion4Start : 0),
            text.data(), text.size());
  return text.data();
}

std::optional<Endpoint> Endpoint::from(const sockaddr* address, std::size_t size) {
  if (address == nullptr || size < sizeof(sockaddr_in)) {
    return std::nullopt;
  }
  if (address->sa_family == AF_INET) {
    const auto* internet = reinterpret_cast<const sockaddr_in*>(address);
    return Endpoint{Host::from_bytes(&internet->sin_addr, sizeof(in_addr)),
                    ntohs(internet->sin_port)};
  }
  // The kernel takes an address without its last field.
  if (address->sa_family == AF_INET6 && size >= offsetof(sockaddr_in6, sin6_scope_id)) {
    const auto* internet = reinterpret_cast<const sockaddr_in6*>(address);
    return Endpoint{Host::from_bytes(&internet->sin6_addr, sizeof(in6_addr)),
                    ntohs(internet->sin6_port)};
  }
  return std::nullopt;
}

std::string Endpoint::text() const {
  return (host.is_version4() ? host.text() : '[' + host.text() + ']') + ':' + std::to_string(port);
}

}  // namespace memfit::guard
