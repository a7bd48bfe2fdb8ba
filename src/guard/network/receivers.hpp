// Which sockets of this machine an address leads to, according to the tables in /proc/net.
#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

#include "guard/network/address.hpp"

namespace memfit::guard {

enum class Protocol { tcp, udp, other };

/// The inodes of the sockets among which the kernel would choose. `target` is on this machine.
std::vector<ino_t> receivers(Protocol protocol, const Endpoint& target);
/// The same for a Unix socket's abstract name, given without its leading NUL.
std::vector<ino_t> abstract_receivers(std::string_view name);

}  // namespace memfit::guard
