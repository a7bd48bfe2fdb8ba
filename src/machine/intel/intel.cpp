#include "machine/intel/intel.hpp"

#include <algorithm>

#include "machine/intel/mask.hpp"
#include "machine/intel/sysman.hpp"
#include "machine/pci_bus.hpp"

namespace memfit::machine::intel {
namespace {

constexpr const char* kMask = "ZE_AFFINITY_MASK";
constexpr const char* kSelector = "ONEAPI_DEVICE_SELECTOR";

bool earlier_on_bus(const SysmanCard& left, const SysmanCard& right) {
  return pci_before(left.pci.value_or(""), right.pci.value_or(""));
}

// Returns whether the order is certain: reading a card's address can need privileges.
bool sort_as_runtime(std::vector<SysmanCard>& cards) {
  const bool by_bus_alone = variable("ZE_ENABLE_PCI_ID_DEVICE_ORDER") == "1";
  std::ranges::stable_sort(cards, earlier_on_bus);
  if (!by_bus_alone) {
    std::ranges::stable_sort(cards, {}, &SysmanCard::integrated);
  }
  const auto undecided = [&](const SysmanCard& left, const SysmanCard& right) {
    return (!left.pci || !right.pci) && (by_bus_alone || left.integrated == right.integrated);
  };
  return std::ranges::adjacent_find(cards, undecided) == cards.end();
}

Module memory_of(const SysmanCard& card, std::optional<unsigned> tile) {
  std::optional<Module> sum;
  for (const Module& module : card.modules) {
    if (!tile || module.tile == tile) {
      sum = sum ? Module{tile, plus(sum->physical, module.physical), plus(sum->size, module.size),
                         plus(sum->free, module.free)}
                : module;
    }
  }
  const Size none = unknown("Level Zero lists no memory for the device");
  return sum.value_or(Module{tile, none, none, none});
}

Device device_at(const Slot& slot, const std::vector<SysmanCard>& cards, Survey& survey) {
  const SysmanCard& card = cards[slot.card];
  Device device{.name = card.name, .pci = card.pci, .uuid = card.uuid};
  device.smi_index = static_cast<int>(std::ranges::count_if(
      cards, [&](const SysmanCard& other) { return earlier_on_bus(other, card); }));
  if (slot.tile) {
    device.partition = static_cast<int>(*slot.tile);
    const auto uuid = card.tile_uuids.find(*slot.tile);
    device.uuid = uuid == card.tile_uuids.end() ? card.uuid : uuid->second;
    device.own = unknown("Level Zero lists processes for whole cards only");
  } else {
    survey.set_processes(device, card.used_by);
  }
  if (card.integrated) {
    // Sysman's size for such a device is only the host's MemAvailable.
    put_in_host_pool(device);
    return device;
  }
  const Module memory = memory_of(card, slot.tile);
  device.capacity = memory.size;
  device.available = memory.free;
  device.used = minus(memory.size, memory.free);
  survey.give_own_pool(device, memory.physical);
  return device;
}

void leave_unnumbered(std::vector<Device>& devices, const std::string& why, Survey& survey) {
  survey.note("order-unsure", "PyTorch's indices are unknown: " + why + '.');
  number_devices(devices, {}, "the order is unknown");
}

void number(std::vector<Device>& devices, const Layout& layout, Survey& survey) {
  const auto selected =
      layout.visible ? apply_selector(variable(kSelector), *layout.visible) : std::nullopt;
  if (!selected) {
    const char* name = layout.visible ? kSelector : kMask;
    leave_unnumbered(devices, std::string("memfit cannot follow ") + name + '=' + *variable(name),
                     survey);
    return;
  }
  for (const int position : *layout.visible) {
    devices[position].why_no_torch_index = hidden_by(kSelector);
  }
  std::vector<int> discrete;
  for (const int position : *selected) {
    devices[position].why_no_torch_index = "PyTorch hides an integrated GPU beside a discrete one";
    if (devices[position].pool != kHostPool) {
      discrete.push_back(position);
    }
  }
  number_devices(devices, discrete.empty() ? *selected : discrete, hidden_by(kMask));
}

}  // namespace

std::vector<Device> read_devices(Survey& survey) {
  SysmanReading sysman = read_sysman(survey.sources.libraries.level_zero);
  if (sysman.failure && (!sysman.driver_absent || has_gpu_on_bus(survey.files, kIntelVendor))) {
    survey.note("unreadable", "Intel's figures are unknown. " + *sysman.failure + '.');
  }
  std::vector<SysmanCard>& cards = sysman.cards;
  if (cards.empty()) {
    return {};
  }
  const bool ordered = sort_as_runtime(cards) && !sysman.failure;
  std::vector<unsigned> tiles(cards.size());
  std::ranges::transform(cards, tiles.begin(), &SysmanCard::tiles);
  const Layout layout = apply_affinity_mask(variable(kMask), tiles,
                                            variable("ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE");
  std::vector<Device> devices;
  devices.reserve(layout.slots.size());
  for (const Slot& slot : layout.slots) {
    devices.push_back(device_at(slot, cards, survey));
  }
  const bool unplaced =
      std::ranges::any_of(cards, [](const SysmanCard& card) { return !card.pci; });
  if (sysman.failure || (unplaced && cards.size() > 1)) {
    for (Device& device : devices) {
      device.smi_index.reset();
    }
  }
  if (ordered) {
    number(devices, layout, survey);
  } else {
    leave_unnumbered(devices, "Level Zero does not give every card's address", survey);
  }
  return devices;
}

}  // namespace memfit::machine::intel
