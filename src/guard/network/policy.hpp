// Where a job may connect and send, for the interposer and the supervisor alike.
#pragma once

#include <span>

#include "guard/calls/request.hpp"

namespace memfit::guard {

/// What a refused call returns, as under a firewall's rule.
inline constexpr long kRefused = -EACCES;

std::span<const long> network_calls();
/// 0 if the kernel may run the call, else the negated errno that it gets. `number` is one of
/// `network_calls`. Since `request` has no sixth argument, sendto's is given as `address_size`.
long check_network_call(long number, const Request& request, std::size_t address_size = 0);

/// A UDP socket may connect anywhere, but then it cannot send. If that is why the calling process's
/// `socket` gave EPIPE, this notes the refusal and returns true.
bool note_if_muted(const Layout& layout, int socket);

}  // namespace memfit::guard
