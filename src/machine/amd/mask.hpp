// ROCm filters twice, by different rules. Each function takes the UUIDs of the devices that reach
// it ("GPU-" and 16 hex digits, or empty for a device with none), and returns positions among them.
#pragma once

#include "machine/text.hpp"

namespace memfit::machine::amd {

/// The first filter: ROCR_VISIBLE_DEVICES.
std::vector<int> apply_rocr_mask(const Variable& mask, const std::vector<std::string>& uuids);

/// The second: HIP_VISIBLE_DEVICES, or CUDA_VISIBLE_DEVICES if that is unset.
std::vector<int> apply_hip_mask(const Variable& mask, const std::vector<std::string>& uuids);

}  // namespace memfit::machine::amd
