#include "machine/text.hpp"

#include <cctype>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <memory>

namespace memfit::machine {
namespace {

constexpr std::string_view kBlanks = " \t\r\n\f\v";

std::string bare_uuid(const std::string& uuid) {
  const std::string text = lower_case(uuid);
  return text.starts_with("gpu-") || text.starts_with("mig-") ? text.substr(4) : text;
}

}  // namespace

std::string trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(kBlanks);
  return first == std::string_view::npos
             ? ""
             : std::string(text.substr(first, text.find_last_not_of(kBlanks) + 1 - first));
}

std::string lower_case(std::string text) {
  for (char& letter : text) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return text;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    pieces.emplace_back(text.substr(0, end));
  }
  return pieces;
}

std::vector<std::string> words(std::string_view text) {
  std::vector<std::string> found;
  std::size_t start = text.find_first_not_of(kBlanks);
  while (start != std::string_view::npos) {
    const std::size_t end = text.find_first_of(kBlanks, start);
    found.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(kBlanks, end);
  }
  return found;
}

std::optional<std::uint64_t> whole_number(std::string_view text, int base) {
  std::uint64_t number = 0;
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, number, base);
  return error == std::errc{} && end == last ? std::optional(number) : std::nullopt;
}

Variable variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? Variable{} : value;
}

std::string format_uuid(const UuidBytes& bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    if (index == 4 || index == 6 || index == 8 || index == 10) {
      text += '-';
    }
    text += {kDigits[bytes[index] / 16], kDigits[bytes[index] % 16]};
  }
  return text;
}

bool same_uuid(const std::optional<std::string>& left, const std::optional<std::string>& right) {
  return left && right && bare_uuid(*left) == bare_uuid(*right);
}

std::string format_pci(unsigned domain, unsigned bus, unsigned device, unsigned function) {
  std::array<char, 40> text{};
  std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", domain, bus, device, function);
  return text.data();
}

std::optional<std::string> normal_pci(const std::string& address) {
  std::vector<unsigned> parts;
  for (const std::string& piece : split(address, ':')) {
    for (const std::string& digits : split(piece, '.')) {
      const std::optional<std::uint64_t> part = whole_number(digits, 16);
      if (!part) {
        return std::nullopt;
      }
      parts.push_back(static_cast<unsigned>(*part));
    }
  }
  return parts.size() == 4 ? std::optional(format_pci(parts[0], parts[1], parts[2], parts[3]))
                           : std::nullopt;
}

bool pci_before(const std::string& left, const std::string& right) {
  return left.size() != right.size() ? left.size() < right.size() : left < right;
}

}  // namespace memfit::machine
