// Unix sockets with a name in the view. An address holds 108 bytes, too few for an upper path, so
// they are bound and reached through links in /proc.
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string_view>

#include "guard/preload/network.hpp"
#include "guard/view/operations.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {
namespace {

constexpr std::string_view kSocketPrefix = "memfit-socket-";
constexpr socklen_t kPathOffset = offsetof(sockaddr_un, sun_path);

/// Empty unless `address` names a file.
std::string_view path_in(const sockaddr* address, socklen_t size) {
  if (address == nullptr || size <= kPathOffset || size > sizeof(sockaddr_un) ||
      address->sa_family != AF_UNIX) {
    return {};
  }
  const char* path = reinterpret_cast<const char*>(address) + kPathOffset;
  return {path, strnlen(path, size - kPathOffset)};
}

sockaddr_un address_of(std::string_view path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path);
  return address;
}

/// The symlink that remembers which name the job asked for.
std::string name_record(std::string_view bound) {
  return join(layout().work_directory("/"), name_of(bound)) + ".name";
}

long bind_in_view(int socket, const Entry& entry, std::string_view name) {
  const long result = create_node(layout(), entry, [&](const std::string& physical) {
    const Descriptor work = open_file(layout().work_directory(entry.path), O_PATH);
    const std::string bound =
        join(Thread().link_to(work.get()), std::string(kSocketPrefix) + random_name(12));
    const sockaddr_un address = address_of(bound);
    long step = make_symlink(std::string(name), name_record(bound));
    if (step == 0) {
      step = sys(SYS_bind, socket, &address, sizeof address);
    }
    if (step == 0) {
      step = make_link(bound, physical);
      remove_name(bound);
    }
    return step;
  });
  return result == -EEXIST ? -EADDRINUSE : result;
}

/// Calls `use` with an address by which the kernel finds the socket that `address` names.
template <typename Use>
auto with_reachable(const sockaddr* address, socklen_t size, const Use& use) {
  using Result = decltype(use(address, size));
  const std::string_view path = path_in(address, size);
  if (path.empty()) {
    return use(address, size);
  }
  Descriptor file;
  sockaddr_un link{};
  const long result = contained([&]() -> long {
    const Entry entry = resolve(layout(), path, Last::read);
    if (!entry.diverted) {
      return 0;
    }
    file = entry.exists() ? open_file(entry.physical, O_PATH) : Descriptor(entry.absence());
    link = address_of(Thread().link_to(file.get()));
    return file.get();
  });
  if (result < 0) {
    return with_errno<Result>(result);
  }
  return file ? use(reinterpret_cast<const sockaddr*>(&link), sizeof link) : use(address, size);
}

/// Makes the call `number`, which reports an address, and puts the job's own name back.
int report_name(long number, int socket, sockaddr* address, socklen_t* size) {
  sockaddr_storage found{};
  socklen_t length = sizeof found;
  if (const long result = sys(number, socket, &found, &length); result < 0) {
    return with_errno(result);
  }
  const std::string_view bound = path_in(reinterpret_cast<const sockaddr*>(&found), length);
  if (name_of(bound).starts_with(kSocketPrefix)) {
    contained([&] {
      const std::string name = read_link(name_record(bound));
      const sockaddr_un original = address_of(name);
      std::memcpy(&found, &original, sizeof original);
      length = std::min(kPathOffset + name.size() + 1, sizeof original);
      return 0;
    });
  }
  if (address == nullptr || size == nullptr) {
    return with_errno(-EFAULT);
  }
  std::memcpy(address, &found, std::min(*size, length));
  *size = length;
  return 0;
}

}  // namespace

MEMFIT_HOOK(int, bind, int socket, const sockaddr* address, socklen_t size) {
  const std::string_view path = path_in(address, size);
  if (path.empty()) {
    return is_network_guarded() ? with_errno(if_permitted(SYS_bind, socket, address, size))
                                : MEMFIT_NEXT(bind)(socket, address, size);
  }
  return with_errno(contained([&] {
    const Entry entry = resolve(layout(), path, Last::name);
    return entry.allowed && !entry.diverted ? if_permitted(SYS_bind, socket, address, size)
                                            : bind_in_view(socket, entry, path);
  }));
}

MEMFIT_HOOK(int, connect, int socket, const sockaddr* address, socklen_t size) {
  return with_reachable(address, size, [&](const sockaddr* target, socklen_t length) {
    return is_network_guarded() ? with_errno(if_permitted(SYS_connect, socket, target, length))
                                : MEMFIT_NEXT(connect)(socket, target, length);
  });
}

MEMFIT_HOOK(ssize_t, sendto, int socket, const void* data, size_t bytes, int flags,
            const sockaddr* address, socklen_t size) {
  return with_reachable(address, size, [&](const sockaddr* target, socklen_t length) {
    if (!is_network_guarded() || target == nullptr) {
      return MEMFIT_NEXT(sendto)(socket, data, bytes, flags, target, length);
    }
    // sendto has no spare argument for the tag that takes a call past the supervisor.
    iovec part{const_cast<void*>(data), bytes};
    const msghdr message{const_cast<sockaddr*>(target), length, &part, 1};
    return with_errno<ssize_t>(if_permitted(SYS_sendmsg, socket, &message, flags));
  });
}

MEMFIT_HOOK(int, getsockname, int socket, sockaddr* address, socklen_t* size) {
  return report_name(SYS_getsockname, socket, address, size);
}
MEMFIT_HOOK(int, getpeername, int socket, sockaddr* address, socklen_t* size) {
  return report_name(SYS_getpeername, socket, address, size);
}

}  // namespace memfit::guard
