#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace memfit::machine {

std::string trimmed(std::string_view text);
std::string lower_case(std::string text);
/// Keeps empty pieces, so the result is never empty.
std::vector<std::string> split(std::string_view text, char separator);
/// The pieces between runs of white space.
std::vector<std::string> words(std::string_view text);
/// Empty unless the whole text is digits and the number fits.
std::optional<std::uint64_t> whole_number(std::string_view text, int base = 10);

/// A driver's text buffer, which need not end in a null.
template <std::size_t Length>
std::string from_buffer(const std::array<char, Length>& buffer) {
  const std::string_view text(buffer.data(), Length);
  return std::string(text.substr(0, text.find('\0')));
}

/// An environment variable. Unset and empty mean different things to every vendor.
using Variable = std::optional<std::string>;
Variable variable(const char* name);

using UuidBytes = std::array<std::uint8_t, 16>;
std::string format_uuid(const UuidBytes& bytes);
/// Whether both are given and equal, whatever their case and their "GPU-" or "MIG-".
bool same_uuid(const std::optional<std::string>& left, const std::optional<std::string>& right);

std::string format_pci(unsigned domain, unsigned bus, unsigned device, unsigned function = 0);
/// Rewrites any tool's form of an address, such as "00000008:0C:00.0", as `format_pci` does.
std::optional<std::string> normal_pci(const std::string& address);
/// Ascending addresses. Some hypervisors use domains of five digits.
bool pci_before(const std::string& left, const std::string& right);

}  // namespace memfit::machine
