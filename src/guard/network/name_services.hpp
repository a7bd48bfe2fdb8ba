// The services that libc asks about users, groups and host names. A job may reach them.
#pragma once

#include <string_view>

#include "guard/network/address.hpp"

namespace memfit::guard {

inline constexpr std::uint16_t kDnsPort = 53;

/// `configuration` is the text of /etc/resolv.conf.
bool is_name_server(const Host& host, std::string_view configuration);
/// `path` has no symlinks.
bool is_name_service(std::string_view path);

}  // namespace memfit::guard
