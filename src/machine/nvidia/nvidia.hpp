#pragma once

#include "machine/nvidia/nvml.hpp"

namespace memfit::machine::nvidia {

std::vector<Device> read_devices(Survey& survey);
std::vector<Device> devices_of(const NvmlReading& nvml, Survey& survey);

}  // namespace memfit::machine::nvidia
