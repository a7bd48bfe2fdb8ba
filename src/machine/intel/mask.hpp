#pragma once

#include "machine/text.hpp"

namespace memfit::machine::intel {

/// What the runtime shows as one device: a tile, or a whole card.
struct Slot {
  int card = 0;
  std::optional<unsigned> tile;

  bool operator==(const Slot&) const = default;
};

struct Layout {
  std::vector<Slot> slots;
  // Positions in `slots`. Empty if an entry is no number, for which the runtime has no rule.
  std::optional<std::vector<int>> visible;
};

/// Applies ZE_AFFINITY_MASK, which filters and never reorders. `tiles` has each card's number of
/// tiles, in the runtime's order. With `whole_cards` (ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE) the mask
/// counts cards, and a card is one slot unless the mask picks a single tile from it.
Layout apply_affinity_mask(const Variable& mask, const std::vector<unsigned>& tiles,
                           bool whole_cards);

/// Applies ONEAPI_DEVICE_SELECTOR to what the mask left. Empty unless it is one term, such as
/// "level_zero:0,2" or "*:gpu".
std::optional<std::vector<int>> apply_selector(const Variable& selector,
                                               const std::vector<int>& visible);

}  // namespace memfit::machine::intel
