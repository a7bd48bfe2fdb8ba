#pragma once

#include "machine/survey.hpp"

namespace memfit::machine {

/// The position in `devices` of each of a runtime's devices, joined by UUID or else by PCI address.
/// Partitions can share both, and then keep the index that they have. Empty if one has no match.
std::optional<std::vector<int>> join(const std::vector<Device>& devices,
                                     const std::vector<TorchDevice>& enumerated);

/// Renumbers `devices` as the running PyTorch does, if it has enumerated that kind.
void follow_torch(Survey& survey, Kind kind, std::vector<Device>& devices);

}  // namespace memfit::machine
