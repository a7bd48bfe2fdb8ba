// The network guard's part in the socket hooks.
#pragma once

#include "guard/preload/hook.hpp"

namespace memfit::guard {

inline bool is_network_guarded() { return layout().settings().network.guarded; }

/// 0 if the call may go ahead. It must then be made with `sys`, or the supervisor checks it again.
long check_network(long number, const Arguments& arguments) noexcept;

/// Checks a socket call and makes it. Returns a negated errno on failure.
template <typename... Ts>
long if_permitted(long number, const Ts&... arguments) {
  const long verdict = check_network(number, {to_argument(arguments)...});
  return verdict < 0 ? verdict : sys(number, arguments...);
}

}  // namespace memfit::guard
