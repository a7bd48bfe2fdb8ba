#include "guard/view/holes.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "guard/view/kernel.hpp"

namespace memfit::guard {
namespace {

bool starts_with_zeros(std::string_view data) {
  static constexpr std::array<char, kHoleBytes> kZeros{};
  return data.size() >= kHoleBytes && std::memcmp(data.data(), kZeros.data(), kHoleBytes) == 0;
}

long write_zeros(int file, std::string_view zeros, off_t offset) {
  // Writing the last byte extends the file. ftruncate could cut off what another thread wrote.
  const off_t last = offset + static_cast<off_t>(zeros.size()) - 1;
  if (sys(SYS_pwrite64, file, zeros.data(), 1, last) == 1 &&
      sys(SYS_fallocate, file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, zeros.size()) ==
          0) {
    return static_cast<long>(zeros.size());
  }
  return sys(SYS_pwrite64, file, zeros.data(), zeros.size(), offset);
}

}  // namespace

bool has_zero_run(std::string_view data) {
  for (; data.size() >= kHoleBytes; data.remove_prefix(kHoleBytes)) {
    if (starts_with_zeros(data)) {
      return true;
    }
  }
  return false;
}

long write_sparse(int file, std::string_view data, off_t offset) {
  long done = 0;
  while (!data.empty()) {
    const bool zeros = starts_with_zeros(data);
    std::size_t length = 0;
    while (length < data.size() && starts_with_zeros(data.substr(length)) == zeros) {
      length = std::min(length + kHoleBytes, data.size());
    }
    const long written = zeros ? write_zeros(file, data.substr(0, length), offset + done)
                               : sys(SYS_pwrite64, file, data.data(), length, offset + done);
    if (written <= 0) {
      return done > 0 ? done : written;
    }
    done += written;
    data.remove_prefix(written);
  }
  return done;
}

long copy_sparse(int from, off_t from_offset, int to, off_t to_offset, std::size_t limit) {
  std::vector<char> buffer(std::min(limit, std::size_t{1} << 20));
  long done = 0;
  while (static_cast<std::size_t>(done) < limit) {
    const std::size_t wanted = std::min(buffer.size(), limit - done);
    long length = sys(SYS_pread64, from, buffer.data(), wanted, from_offset + done);
    if (length > 0) {
      length = write_sparse(to, std::string_view(buffer.data(), length), to_offset + done);
    }
    if (length <= 0) {
      return length < 0 ? length : done;
    }
    done += length;
  }
  return done;
}

}  // namespace memfit::guard
