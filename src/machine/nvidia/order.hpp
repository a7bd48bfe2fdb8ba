// CUDA's order, as far as the documented rules and NVML's figures determine it.
#pragma once

#include "machine/nvidia/nvml.hpp"

namespace memfit::machine::nvidia {

/// A device: a card, or one MIG instance of it.
struct Place {
  const NvmlCard* card;
  const MigInstance* instance;
};

/// In nvidia-smi's order. A card with MIG instances gives way to them.
std::vector<Place> places_of(const std::vector<NvmlCard>& cards);

struct RuledOrder {
  std::optional<std::vector<int>> order;  // Positions in `places`. Empty if no rule determines it.
  std::optional<std::string> doubt;       // Why the driver has to be asked.
};

RuledOrder order_by_rules(const std::vector<NvmlCard>& cards, const std::vector<Place>& places);

}  // namespace memfit::machine::nvidia
