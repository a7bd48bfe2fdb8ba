#include "machine/nvidia/order.hpp"

#include <algorithm>

#include "machine/nvidia/mask.hpp"

namespace memfit::machine::nvidia {
namespace {

constexpr const char* kMigDoubt = "how many MIG instances a process gets depends on the driver";

bool names(const std::string& entry, const Place& place) {
  const MigInstance* instance = place.instance;
  if (instance == nullptr) {
    return false;
  }
  const std::vector<std::string> parts = split(entry.substr(4), '/');
  if (parts.size() == 3) {  // The older form: MIG-GPU-<uuid>/<gi>/<ci>.
    return place.card->uuid.value_or("").starts_with(parts[0]) &&
           whole_number(parts[1]) == instance->gpu_instance &&
           whole_number(parts[2]) == instance->compute_instance;
  }
  return instance->uuid.value_or("").starts_with(entry);
}

std::vector<int> named_instance(const std::string& entry, const std::vector<Place>& places) {
  std::vector<int> matches;
  for (int position = 0; position < std::ssize(places); ++position) {
    if (names(entry, places[position])) {
      matches.push_back(position);
    }
  }
  return matches.size() == 1 ? matches : std::vector<int>{};
}

// CUDA does not count the cards that a device cgroup denies.
std::vector<const NvmlCard*> in_bus_order(const std::vector<NvmlCard>& cards) {
  std::vector<const NvmlCard*> usable;
  for (const NvmlCard& card : cards) {
    if (!card.denied) {
      usable.push_back(&card);
    }
  }
  if (std::ranges::all_of(usable, [](const NvmlCard* card) { return card->pci.has_value(); })) {
    std::ranges::stable_sort(usable, pci_before, [](const NvmlCard* card) { return *card->pci; });
  }
  return usable;
}

// Why a card's place before masking cannot be computed.
std::optional<std::string> doubt_about(const std::vector<const NvmlCard*>& cards) {
  const bool by_bus = variable("CUDA_DEVICE_ORDER") == "PCI_BUS_ID";
  for (const NvmlCard* card : cards) {
    if (card->failure) {
      return "CUDA may or may not count the card that NVML cannot open";
    }
    const NvmlCard& first = *cards.front();
    if (!by_bus && (card->name != first.name || card->capability != first.capability ||
                    card->cores != first.cores)) {
      return "CUDA puts the fastest of unlike cards first, unless CUDA_DEVICE_ORDER=PCI_BUS_ID";
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Place> places_of(const std::vector<NvmlCard>& cards) {
  std::vector<Place> places;
  for (const NvmlCard& card : cards) {
    for (const MigInstance& instance : card.instances) {
      places.push_back({&card, &instance});
    }
    if (card.instances.empty()) {
      places.push_back({&card, nullptr});
    }
  }
  return places;
}

RuledOrder order_by_rules(const std::vector<NvmlCard>& cards, const std::vector<Place>& places) {
  const Variable mask = variable("CUDA_VISIBLE_DEVICES");
  const std::vector<std::string> entries = split(mask.value_or(""), ',');
  const std::string first = trimmed(entries.front());
  if (first.starts_with("MIG-")) {
    return {named_instance(first, places),
            entries.size() > 1 ? std::optional<std::string>(kMigDoubt) : std::nullopt};
  }
  const std::vector<const NvmlCard*> usable = in_bus_order(cards);
  std::vector<std::string> uuids;
  uuids.reserve(usable.size());
  for (const NvmlCard* card : usable) {
    uuids.push_back(card->uuid.value_or(""));
  }
  const std::vector<int> visible = visible_devices(mask ? mask->c_str() : nullptr, uuids);
  if (const auto doubt = doubt_about(usable);
      doubt && !visible.empty() && !first.starts_with("GPU-")) {
    return {.doubt = doubt};
  }
  RuledOrder ruled{.order = std::vector<int>{}};
  if (variable("CUDA_MPS_PIPE_DIRECTORY") && !first.starts_with("GPU-")) {
    ruled.doubt = "the Multi-Process Service renumbers the cards for its clients";
  }
  for (const int index : visible) {
    const NvmlCard* card = usable[index];
    const auto position =
        static_cast<int>(std::ranges::find(places, card, &Place::card) - places.begin());
    if (!card->instances.empty()) {  // The first instance hides everything else.
      return {std::vector{position}, kMigDoubt};
    }
    if (card->split_by_mig) {
      ruled.doubt = kMigDoubt;
    } else {
      ruled.order->push_back(position);
    }
  }
  return ruled;
}

}  // namespace memfit::machine::nvidia
