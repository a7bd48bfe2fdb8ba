#pragma once

#include <array>
#include <vector>

#include "analysis/blocks.hpp"

namespace memfit {

/// One device's peak, and what it is made of.
struct Usage {
  static constexpr std::size_t kHolders = 10;

  Bytes allocated = 0;
  Bytes reserved = 0;
  Bytes taken = 0;  // From the driver, so without the context.
  std::array<Bytes, static_cast<std::size_t>(Category::count)> at_peak{};  // Sums to `allocated`.
  Bytes modelled = 0;
  std::uint64_t step = 0;
  Stage stage = Stage::setup;
  std::optional<Location> location;
  std::string input_shapes;
  std::vector<Holder> holders;
};

Usage usage_of(const Timeline& timeline, const DeviceTimeline& device);

}  // namespace memfit
