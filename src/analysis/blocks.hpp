#pragma once

#include <vector>

#include "analysis/timeline.hpp"

namespace memfit {

struct LiveBlock {
  Bytes size = 0;
  StackId stack = 0;
  Position allocated_at = 0;
  Category category = Category::other;
  bool modelled = false;
};

/// The blocks that are live on a device just after `position`, in no order. Each one's category
/// comes from its label or, without one, from its whole life (docs/report.md).
std::vector<LiveBlock> blocks_at(const Timeline& timeline, std::uint32_t device, Position position);

struct Holder {
  std::optional<Location> location;
  Category category = Category::other;
  Bytes size = 0;
  std::uint64_t blocks = 0;
};

/// The blocks grouped by line and category, largest first.
std::vector<Holder> holders(const Timeline& timeline, const std::vector<LiveBlock>& blocks);

}  // namespace memfit
