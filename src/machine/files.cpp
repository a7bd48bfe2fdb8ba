#include "machine/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "machine/text.hpp"

namespace memfit::machine {
namespace {

// The longest real file is mountinfo, on a host with thousands of containers.
constexpr std::size_t kLongestFile = 16 << 20;

int read_all(int descriptor, std::string& text) {
  std::array<char, 4096> buffer{};
  while (text.size() < kLongestFile) {
    const ssize_t count = ::read(descriptor, buffer.data(), buffer.size());
    if (count > 0) {
      text.append(buffer.data(), count);
    } else if (count == 0 || errno != EINTR) {
      return count == 0 ? 0 : errno;
    }
  }
  return EFBIG;
}

std::optional<Bytes> scale_of(const std::string& unit) {
  if (unit == "kB" || unit == "KiB") {
    return 1 << 10;
  }
  return unit == "MiB" ? std::optional<Bytes>(1 << 20) : std::nullopt;
}

}  // namespace

bool File::absent() const { return error_ == ENOENT || error_ == ENOTDIR; }

bool File::denied() const { return error_ == EPERM || error_ == EACCES; }

std::string File::complaint(const std::string& fault) const {
  return readable() ? path_ + ' ' + fault : "cannot read " + path_ + ": " + std::strerror(error_);
}

Size File::number() const {
  const std::optional<Bytes> number = whole_number(text_);
  return number ? known(*number) : unknown(complaint("does not hold a number"));
}

std::vector<std::string> File::after(const std::string& key) const {
  const std::string_view text = text_;
  for (std::size_t at = text.find(key); at != std::string::npos; at = text.find(key, at + 1)) {
    const std::string_view rest = text.substr(at + key.size());
    // A NUMA node's meminfo puts "Node 0 " before each key.
    const bool starts = at == 0 || text[at - 1] == '\n' || text[at - 1] == ' ';
    if (starts && rest.find_first_of(":= \t") == 0) {
      return words(rest.substr(1, rest.find('\n') - 1));
    }
  }
  return {};
}

Size File::field(const std::string& key) const {
  const std::vector<std::string> value = after(key);
  if (value.empty()) {
    return unknown(complaint("has no " + key));
  }
  const std::optional<Bytes> number = whole_number(value[0]);
  const std::optional<Bytes> scale = value.size() == 1 ? 1 : scale_of(value[1]);
  if (!number || !scale || *number > kUnlimited / *scale) {
    return unknown(complaint("has a malformed " + key));
  }
  return known(*number * *scale);
}

File Files::read(const std::string& path) const {
  std::string text;
  const int descriptor = ::open((root_ + path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const int error = descriptor < 0 ? errno : read_all(descriptor, text);
  if (descriptor >= 0) {
    ::close(descriptor);
  }
  return {root_ + path, error == 0 ? trimmed(text) : "", error};
}

bool Files::exists(const std::string& path) const {
  return ::access((root_ + path).c_str(), F_OK) == 0;
}

int Files::open_error(const std::string& path) const {
  return ::access((root_ + path).c_str(), R_OK | W_OK) == 0 ? 0 : errno;
}

std::vector<std::string> Files::list(const std::string& folder) const {
  std::vector<std::string> names;
  if (DIR* directory = opendir((root_ + folder).c_str())) {
    while (const dirent* entry = readdir(directory)) {
      if (entry->d_name[0] != '.') {
        names.emplace_back(entry->d_name);
      }
    }
    closedir(directory);
  }
  std::ranges::sort(names);
  return names;
}

std::map<std::uint64_t, std::string> Files::numbered(const std::string& folder,
                                                     const std::string& prefix) const {
  std::map<std::uint64_t, std::string> paths;
  const std::string base = folder + '/';
  for (const std::string& name : list(folder)) {
    if (name.starts_with(prefix)) {
      if (const std::optional<std::uint64_t> number = whole_number(name.substr(prefix.size()))) {
        paths[*number] = base + name;
      }
    }
  }
  return paths;
}

}  // namespace memfit::machine
