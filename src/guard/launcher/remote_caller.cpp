#include "guard/launcher/remote_caller.hpp"

#include <sys/uio.h>

#include <climits>
#include <cstdlib>
#include <cstring>
#include <thread>

namespace memfit::guard {

std::optional<long> status_field(pid_t process, std::string_view name, int base) {
  const std::string status = read_file("/proc/" + std::to_string(process) + "/status");
  const std::string key = std::string(1, '\n').append(name).append(":");
  const std::size_t start = status.find(key);
  if (start == std::string::npos) {
    return std::nullopt;
  }
  return std::strtol(status.c_str() + start + key.size(), nullptr, base);
}

std::optional<std::string> RemoteCaller::read_text(Address from) const {
  // No chunk crosses a page, since the next page may be unmapped.
  std::array<char, 512> chunk;
  std::string text;
  while (text.size() < PATH_MAX) {
    const std::size_t size = chunk.size() - (from + text.size()) % chunk.size();
    if (!read(from + text.size(), chunk.data(), size)) {
      return std::nullopt;
    }
    const std::size_t length = strnlen(chunk.data(), size);
    text.append(chunk.data(), length);
    if (length < size) {
      break;
    }
  }
  return text;
}

bool RemoteCaller::read(Address from, void* to, std::size_t size) const {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(from), size};
  return process_vm_readv(thread_.id, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

bool RemoteCaller::write(Address to, const void* from, std::size_t size) const {
  const iovec local{const_cast<void*>(from), size};
  const iovec remote{reinterpret_cast<void*>(to), size};
  return listener_.is_waiting(id_) &&
         process_vm_writev(thread_.id, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

void RemoteCaller::adopt_umask() const {
  umask(status_field(thread_.id, "Umask", 8).value_or(S_IWGRP | S_IWOTH));
}

Descriptor RemoteCaller::borrow(int file) const {
  constexpr long kOpenProcess = 434;    // pidfd_open
  constexpr long kGetDescriptor = 438;  // pidfd_getfd
  const Descriptor owner(sys(kOpenProcess, process(), 0));
  return Descriptor(sys(kGetDescriptor, owner.get(), file, 0));
}

Reply RemoteCaller::open_fifo(const std::string& physical, int flags) const {
  std::thread([&listener = listener_, id = id_, physical, flags] {
    listener.answer(id, Reply::descriptor(sys(SYS_openat, AT_FDCWD, physical, flags, 0)));
  }).detach();
  return {Reply::Kind::later};
}

pid_t RemoteCaller::process() const {
  return static_cast<pid_t>(status_field(thread_.id, "Tgid").value_or(thread_.id));
}

}  // namespace memfit::guard
