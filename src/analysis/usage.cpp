#include "analysis/usage.hpp"

#include <algorithm>

namespace memfit {

Usage usage_of(const Timeline& timeline, const DeviceTimeline& device) {
  const std::vector<LiveBlock> blocks =
      blocks_at(timeline, device.card.index, device.peak.position);
  Usage usage{.allocated = device.peak_allocated,
              .reserved = device.peak_reserved,
              .taken = device.peak_taken,
              .step = timeline.step_at(device.peak.position),
              .stage = device.peak.stage,
              .location = timeline.stacks.locate(device.peak.stack),
              .input_shapes = device.peak.input_shapes,
              .holders = holders(timeline, blocks)};
  usage.holders.resize(std::min(usage.holders.size(), Usage::kHolders));
  for (const LiveBlock& block : blocks) {
    usage.at_peak.at(static_cast<std::size_t>(block.category)) += block.size;
    usage.modelled += block.modelled ? block.size : 0;
  }
  return usage;
}

}  // namespace memfit
