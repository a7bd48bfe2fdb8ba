// macOS's libraries are opened by name like any vendor's, so this builds and is tested anywhere.
#pragma once

#include "machine/host/host.hpp"

namespace memfit::machine::apple {

std::vector<Device> read_devices(Survey& survey);
HostMemory read_host(const Survey& survey);

}  // namespace memfit::machine::apple
