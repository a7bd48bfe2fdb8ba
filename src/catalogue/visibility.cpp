#include "catalogue/visibility.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <sstream>

namespace memfit {
namespace {

std::optional<int> by_index(const std::string& entry, std::size_t count) {
  char* end = nullptr;
  const long index = std::strtol(entry.c_str(), &end, 10);
  const bool valid = end != entry.c_str() && index >= 0 && static_cast<std::size_t>(index) < count;
  return valid ? std::optional(static_cast<int>(index)) : std::nullopt;
}

std::optional<int> by_uuid(const std::string& entry, const std::vector<std::string>& uuids) {
  const auto begins = [&](const std::string& uuid) { return uuid.starts_with(entry); };
  if (!entry.starts_with("GPU-") || std::ranges::count_if(uuids, begins) != 1) {
    return std::nullopt;
  }
  return static_cast<int>(std::ranges::find_if(uuids, begins) - uuids.begin());
}

}  // namespace

std::vector<int> visible_devices(const char* mask, const std::vector<std::string>& uuids) {
  std::vector<int> visible;
  if (mask == nullptr) {
    visible.resize(uuids.size());
    std::iota(visible.begin(), visible.end(), 0);
    return visible;
  }
  // The first entry fixes the kind, the first bad one ends the list, and a repeat voids it.
  std::istringstream entries(mask);
  std::optional<bool> by_name;
  for (std::string entry; std::getline(entries >> std::ws, entry, ',');) {
    entry.erase(entry.find_last_not_of(" \t\r\n") + 1);
    by_name = by_name.value_or(entry.starts_with("GPU-"));
    const std::optional<int> card =
        *by_name ? by_uuid(entry, uuids) : by_index(entry, uuids.size());
    if (!card) {
      break;
    }
    if (std::ranges::count(visible, *card) > 0) {
      return {};
    }
    visible.push_back(*card);
  }
  return visible;
}

}  // namespace memfit
