#include "guard/network/receivers.hpp"

#include <charconv>
#include <string>

#include "guard/view/kernel.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {
namespace {

constexpr std::string_view kListening = "0A";
constexpr std::string_view kUnixConnected = "03";

/// Calls `visit` on each line below the heading, for as long as it returns true.
template <typename Visit>
void for_each_row(const std::string& table, const Visit& visit) {
  const Descriptor file = open_file("/proc/thread-self/net/" + table, O_RDONLY);
  std::array<char, 2048> chunk;
  std::string line;
  bool is_heading = true;
  long length = 0;
  while ((length = sys(SYS_read, file.get(), chunk.data(), chunk.size())) > 0) {
    for (const char letter : std::string_view(chunk.data(), length)) {
      if (letter != '\n') {
        line += letter;
      } else if (std::exchange(is_heading, false) || visit(std::string_view(line))) {
        line.clear();
      } else {
        return;
      }
    }
  }
}

/// Removes the first `Count` columns from `row`.
template <std::size_t Count>
std::array<std::string_view, Count> take_columns(std::string_view& row) {
  std::array<std::string_view, Count> columns;
  for (std::string_view& column : columns) {
    row.remove_prefix(std::min(row.find_first_not_of(' '), row.size()));
    column = take_until(row, ' ');
  }
  return columns;
}

template <typename Number>
Number number_in(std::string_view text, int base) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

/// The kernel prints an address as 32-bit words in this machine's byte order.
Endpoint endpoint_in(std::string_view column) {
  constexpr std::size_t kDigits = 8;
  const std::string_view digits = take_until(column, ':');
  std::array<std::uint32_t, 4> words{};
  const std::size_t count = std::min(digits.size() / kDigits, words.size());
  for (std::size_t index = 0; index < count; ++index) {
    words[index] = number_in<std::uint32_t>(digits.substr(index * kDigits, kDigits), 16);
  }
  return {Host::from_bytes(words.data(), count * sizeof(std::uint32_t)),
          number_in<std::uint16_t>(column, 16)};
}

/// The kernel prefers an exact address, then a wildcard of the same version. 0 is no match.
int closeness(const Host& bound, const Host& target) {
  if (bound == target) {
    return 3;
  }
  if (!bound.is_wildcard()) {
    return 0;
  }
  return bound.is_version4() == target.is_version4() ? 2 : int{target.is_version4()};
}

}  // namespace

std::vector<ino_t> receivers(Protocol protocol, const Endpoint& target) {
  const Host host =
      target.host.is_wildcard() ? Host::loopback(target.host.is_version4()) : target.host;
  std::vector<ino_t> found;
  int best = 1;
  const auto consider = [&](std::string_view row) {
    const auto columns = take_columns<10>(row);
    if (protocol == Protocol::tcp && columns[3] != kListening) {
      return found.empty();  // Listeners come first, and a busy machine has many connections.
    }
    const Endpoint bound = endpoint_in(columns[1]);
    const int match = bound.port == target.port ? closeness(bound.host, host) : 0;
    if (match > best) {
      best = match;
      found.clear();
    }
    if (match == best) {
      found.push_back(number_in<ino_t>(columns[9], 10));
    }
    return true;
  };
  const std::string table = protocol == Protocol::tcp ? "tcp" : "udp";
  if (host.is_version4()) {
    for_each_row(table, consider);
  }
  for_each_row(table + '6', consider);
  return found;
}

std::vector<ino_t> abstract_receivers(std::string_view name) {
  std::string shown = '@' + std::string(name);
  std::ranges::replace(shown, '\0', '@');
  std::vector<ino_t> found;
  for_each_row("unix", [&](std::string_view row) {
    const auto columns = take_columns<7>(row);
    // An accepted connection carries its listener's name, and has inode 0 until it is accepted.
    const auto inode = number_in<ino_t>(columns[6], 10);
    const bool is_datagram = number_in<int>(columns[4], 16) == SOCK_DGRAM;
    if (row == shown && inode != 0 && (is_datagram || columns[5] != kUnixConnected)) {
      found.push_back(inode);
    }
    return true;
  });
  return found;
}

}  // namespace memfit::guard
