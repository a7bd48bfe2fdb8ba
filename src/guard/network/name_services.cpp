#include "guard/network/name_services.hpp"

#include "guard/view/paths.hpp"

namespace memfit::guard {

bool is_name_server(const Host& host, std::string_view configuration) {
  constexpr std::string_view kKeyword = "nameserver";
  bool any_listed = false;
  while (!configuration.empty()) {
    std::string_view line = take_until(configuration, '\n');
    if (line.starts_with(kKeyword)) {
      line.remove_prefix(std::min(line.find_first_not_of(" \t", kKeyword.size()), line.size()));
      if (Host::parse(line.substr(0, line.find_first_of(" \t\r#;"))) == host) {
        return true;
      }
      any_listed = true;
    }
  }
  return !any_listed && host == Host::loopback(true);
}

bool is_name_service(std::string_view path) {
  constexpr std::array<std::string_view, 9> kServices{"/run/nscd",
                                                      "/run/nslcd",
                                                      "/run/systemd/userdb",
                                                      "/run/systemd/resolve",
                                                      "/run/systemd/machine",
                                                      "/run/avahi-daemon",
                                                      "/run/samba/winbindd",
                                                      "/run/winbindd",
                                                      "/lib/sss/pipes/nss"};
  if (path.starts_with("/var/")) {
    path.remove_prefix(std::string_view("/var").size());
  }
  return std::ranges::any_of(kServices, [&](auto service) { return is_within(path, service); });
}

}  // namespace memfit::guard
