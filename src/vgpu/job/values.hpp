#pragma once

#include "recording/records.hpp"

namespace memfit::vgpu {

/// A copy from the device to the host. It gives what the value layer has stored, and otherwise
/// zeros, and records an assumption unless the bytes are known.
void read_device(Address destination, Address source, Bytes size);

}  // namespace memfit::vgpu
