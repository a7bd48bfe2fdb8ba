#include "machine/amd/mask.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace memfit::machine::amd {
namespace {

std::vector<int> all_of(const std::vector<std::string>& uuids) {
  std::vector<int> positions(uuids.size());
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

// A unique prefix of a UUID in any case, or a number as C writes it.
std::optional<int> rocr_entry(const std::string& piece, const std::vector<std::string>& uuids) {
  const std::string entry = lower_case(trimmed(piece));
  if (entry.starts_with('g')) {
    const auto begins = [&](const std::string& uuid) {
      return lower_case(uuid).starts_with(entry);
    };
    if (entry.size() <= 4 || std::ranges::count_if(uuids, begins) != 1) {
      return std::nullopt;
    }
    return static_cast<int>(std::ranges::find_if(uuids, begins) - uuids.begin());
  }
  char* end = nullptr;
  const long index = std::strtol(entry.c_str(), &end, 0);
  const bool valid = !entry.empty() && *end == '\0' && index >= 0 && index < std::ssize(uuids);
  return valid ? std::optional(static_cast<int>(index)) : std::nullopt;
}

// The first UUID with that prefix in that case, or a plain decimal number.
std::optional<int> hip_entry(const std::string& entry, const std::vector<std::string>& uuids) {
  for (int position = 0; position < std::ssize(uuids); ++position) {
    const std::string uuid = uuids[position].empty() ? "GPU-XX" : uuids[position];
    if (entry == std::to_string(position) ||
        (entry.starts_with("GPU-") && uuid.starts_with(entry))) {
      return position;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<int> apply_rocr_mask(const Variable& mask, const std::vector<std::string>& uuids) {
  if (!mask) {
    return all_of(uuids);
  }
  std::vector<int> visible;
  for (const std::string& entry : split(*mask, ',')) {
    const std::optional<int> position = rocr_entry(entry, uuids);
    if (!position || std::ranges::count(visible, *position) > 0) {
      break;
    }
    visible.push_back(*position);
  }
  return visible;
}

std::vector<int> apply_hip_mask(const Variable& mask, const std::vector<std::string>& uuids) {
  if (!mask) {
    return all_of(uuids);
  }
  std::vector<int> visible;
  for (const std::string& entry : split(*mask, ',')) {
    const std::optional<int> position = hip_entry(entry, uuids);
    if (!position) {
      break;
    }
    if (std::ranges::count(visible, *position) == 0) {
      visible.push_back(*position);
    }
  }
  return visible;
}

}  // namespace memfit::machine::amd
