// The virtual GPU links this too, so it needs nothing of the machine but text.cpp.
#pragma once

#include <string>
#include <vector>

namespace memfit {

/// Applies CUDA_VISIBLE_DEVICES (null if unset) as the driver does: the result holds the index
/// into `uuids` of each CUDA ordinal.
std::vector<int> visible_devices(const char* mask, const std::vector<std::string>& uuids);

}  // namespace memfit
