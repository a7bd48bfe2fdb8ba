#include "machine/torch_order.hpp"

#include <algorithm>

namespace memfit::machine {
namespace {

std::optional<int> position_of(const std::vector<Device>& devices, const TorchDevice& wanted,
                               int torch_index) {
  std::vector<int> by_uuid;
  std::vector<int> by_address;
  for (int position = 0; position < std::ssize(devices); ++position) {
    if (same_uuid(devices[position].uuid, wanted.uuid)) {
      by_uuid.push_back(position);
    }
    if (wanted.pci && devices[position].pci == normal_pci(*wanted.pci)) {
      by_address.push_back(position);
    }
  }
  const std::vector<int>& matches = by_uuid.empty() ? by_address : by_uuid;
  for (const int position : matches) {
    if (matches.size() == 1 || devices[position].torch_index == torch_index) {
      return position;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<int>> join(const std::vector<Device>& devices,
                                     const std::vector<TorchDevice>& enumerated) {
  std::vector<int> order;
  for (const TorchDevice& wanted : enumerated) {
    const std::optional<int> position =
        position_of(devices, wanted, static_cast<int>(order.size()));
    if (!position || std::ranges::count(order, *position) > 0) {
      return std::nullopt;
    }
    order.push_back(*position);
  }
  return order;
}

void follow_torch(Survey& survey, Kind kind, std::vector<Device>& devices) {
  const auto enumerated = survey.sources.torch_devices.find(kind);
  if (enumerated == survey.sources.torch_devices.end()) {
    return;
  }
  if (devices.empty()) {
    survey.note("unreadable", "The running PyTorch has devices that memfit cannot find.");
  } else if (const std::optional<std::vector<int>> order = join(devices, enumerated->second)) {
    number_devices(devices, *order, "not among the devices that PyTorch found when it started");
  } else {
    survey.note("order-unsure",
                "The running PyTorch's devices could not be matched by UUID or PCI address, so "
                "the indices come from the environment as it is now.");
  }
}

}  // namespace memfit::machine
