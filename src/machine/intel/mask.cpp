#include "machine/intel/mask.hpp"

#include <algorithm>

namespace memfit::machine::intel {
namespace {

struct Entry {
  std::uint64_t device = 0;
  std::optional<std::uint64_t> tile;
};

bool filters(const Variable& mask) { return mask && !mask->empty() && mask != "default"; }

std::optional<std::vector<Entry>> entries_of(const std::string& mask) {
  std::vector<Entry> entries;
  for (const std::string& piece : split(mask, ',')) {
    if (piece.empty()) {
      continue;
    }
    const std::vector<std::string> parts = split(trimmed(piece), '.');
    const std::optional<std::uint64_t> device = whole_number(parts[0]);
    const std::optional<std::uint64_t> tile =
        parts.size() > 1 ? whole_number(parts[1]) : std::nullopt;
    if (parts[0].starts_with('-') && whole_number(parts[0].substr(1)) > 0U) {
      continue;  // Out of range, like any other number that names no device.
    }
    if (!device || (parts.size() > 1 && !tile)) {
      return std::nullopt;
    }
    entries.push_back({*device, tile});
  }
  return entries;
}

// The tiles of a card that a mask of "card" and "card.tile" entries picks.
std::vector<unsigned> picked_tiles(const std::vector<Entry>& entries, std::uint64_t card,
                                   unsigned tiles) {
  std::vector<unsigned> picked;
  for (unsigned tile = 0; tile < tiles; ++tile) {
    if (std::ranges::any_of(entries, [&](const Entry& entry) {
          return entry.device == card && entry.tile.value_or(tile) == tile;
        })) {
      picked.push_back(tile);
    }
  }
  return picked;
}

std::vector<Slot> slots_of(const std::vector<unsigned>& tiles, bool whole_cards,
                           const std::vector<Entry>& entries) {
  std::vector<Slot> slots;
  for (int card = 0; card < std::ssize(tiles); ++card) {
    if (tiles[card] < 2 || (whole_cards && picked_tiles(entries, card, tiles[card]).size() != 1)) {
      slots.push_back({card, std::nullopt});
      continue;
    }
    for (unsigned tile = 0; tile < tiles[card]; ++tile) {
      slots.push_back({card, tile});
    }
  }
  return slots;
}

}  // namespace

Layout apply_affinity_mask(const Variable& mask, const std::vector<unsigned>& tiles,
                           bool whole_cards) {
  const std::optional<std::vector<Entry>> entries = entries_of(filters(mask) ? *mask : "");
  const std::vector<Slot> slots =
      slots_of(tiles, whole_cards, entries.value_or(std::vector<Entry>{}));
  if (!entries) {
    return {slots, std::nullopt};
  }
  std::vector<int> visible;
  for (int position = 0; position < std::ssize(slots); ++position) {
    const Slot& slot = slots[position];
    const auto picks = [&](const Entry& entry) {
      if (!whole_cards) {
        return !entry.tile && entry.device == static_cast<std::uint64_t>(position);
      }
      const bool has_tile =
          slot.tile ? entry.tile == slot.tile : entry.tile < std::max(tiles[slot.card], 1U);
      return entry.device == static_cast<std::uint64_t>(slot.card) && has_tile;
    };
    if (!filters(mask) || std::ranges::any_of(*entries, picks)) {
      visible.push_back(position);
    }
  }
  return {slots, visible};
}

std::optional<std::vector<int>> apply_selector(const Variable& selector,
                                               const std::vector<int>& visible) {
  if (selector.value_or("").empty()) {
    return visible;
  }
  const std::vector<std::string> term = split(lower_case(*selector), ':');
  if (term.size() != 2 || (term[0] != "level_zero" && term[0] != "*")) {
    return std::nullopt;
  }
  const std::vector<std::string> entries = split(term[1], ',');
  const auto is_all = [](const std::string& entry) { return entry == "*" || entry == "gpu"; };
  if (!std::ranges::all_of(entries, [&](const std::string& entry) {
        return is_all(entry) || whole_number(entry);
      })) {
    return std::nullopt;
  }
  std::vector<int> selected;
  for (std::size_t index = 0; index < visible.size(); ++index) {
    if (std::ranges::any_of(entries, [&](const std::string& entry) {
          return is_all(entry) || whole_number(entry) == index;
        })) {
      selected.push_back(visible[index]);
    }
  }
  return selected;
}

}  // namespace memfit::machine::intel
