#pragma once

#include <cstdint>
#include <vector>

namespace stand_in {

struct Gpu {
  const char* name;
  std::uint64_t working_set;
  std::uint64_t allocated;
  bool unified;
  bool low_power;
};

/// What the library answers. Tests set it through `stand_in_mac`.
struct Mac {
  std::vector<Gpu> gpus;
  std::uint64_t ram = 0;
  std::uint64_t footprint = 0;
  // In pages of 16 KiB.
  std::uint32_t free = 0;
  std::uint32_t speculative = 0;
  std::uint32_t file_backed = 0;
  std::uint32_t purgeable = 0;
};

}  // namespace stand_in
