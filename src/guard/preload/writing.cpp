// Hooks that write data. In a diverted file they turn zeros into holes and notice a full disk.
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <string_view>

#include "guard/preload/hook.hpp"
#include "guard/view/holes.hpp"
#include "guard/view/resolve.hpp"

namespace memfit::guard {
namespace {

bool is_diverted(int file) {
  return contained([&] { return layout().shown_as(read_link(Thread().link_to(file))) ? 1 : 0; }) ==
         1;
}

bool is_regular(int file) {
  Status status{};
  return sys(SYS_fstat, file, &status) == 0 && S_ISREG(status.st_mode);
}

/// Appends must stay atomic, and direct writes aligned.
bool takes_holes(int file) {
  return is_regular(file) && (sys(SYS_fcntl, file, F_GETFL) & (O_APPEND | O_DIRECT)) == 0 &&
         is_diverted(file);
}

std::string_view bytes(const void* data, std::size_t size) {
  return {static_cast<const char*>(data), size};
}

/// Passes on a result in libc's convention.
ssize_t noting_full_disk(int file, ssize_t result) {
  if (const int error = errno; result < 0 && is_out_of_space(-error) && is_diverted(file)) {
    contained([] {
      layout().note_disk_full();
      return 0;
    });
    errno = error;
  }
  return result;
}

off_t position_of(int file) { return sys(SYS_lseek, file, 0, SEEK_CUR); }

long advance(int file, long written) {
  if (written > 0) {
    sys(SYS_lseek, file, written, SEEK_CUR);
  }
  return written;
}

long write_here(int file, std::string_view data) {
  return advance(file, write_sparse(file, data, position_of(file)));
}

/// A null offset stands for the descriptor's own position.
ssize_t copy_between(int from, off_t* from_offset, int to, off_t* to_offset, std::size_t size) {
  constexpr std::size_t kLargestTransfer = 0x7ffff000;  // As in the kernel.
  const long copied = contained([&] {
    return copy_sparse(from, from_offset != nullptr ? *from_offset : position_of(from), to,
                       to_offset != nullptr ? *to_offset : position_of(to),
                       std::min(size, kLargestTransfer));
  });
  for (const auto& [file, offset] : {std::pair(from, from_offset), std::pair(to, to_offset)}) {
    if (offset == nullptr) {
      advance(file, copied);
    } else if (copied > 0) {
      *offset += copied;
    }
  }
  return with_errno<ssize_t>(copied);
}

}  // namespace

MEMFIT_HOOK(ssize_t, write, int file, const void* data, size_t size) {
  const bool sparse = has_zero_run(bytes(data, size)) && takes_holes(file);
  return noting_full_disk(file, sparse ? with_errno<ssize_t>(write_here(file, bytes(data, size)))
                                       : MEMFIT_NEXT(write)(file, data, size));
}

MEMFIT_HOOK(ssize_t, pwrite, int file, const void* data, size_t size, off_t offset) {
  const bool sparse = offset >= 0 && has_zero_run(bytes(data, size)) && takes_holes(file);
  return noting_full_disk(
      file, sparse ? with_errno<ssize_t>(write_sparse(file, bytes(data, size), offset))
                   : MEMFIT_NEXT(pwrite)(file, data, size, offset));
}

MEMFIT_HOOK(ssize_t, writev, int file, const iovec* vectors, int count) {
  const std::span<const iovec> parts(vectors, std::max(count, 0));
  const auto has_zeros = [](iovec part) {
    return has_zero_run(bytes(part.iov_base, part.iov_len));
  };
  if (std::ranges::none_of(parts, has_zeros) || !takes_holes(file)) {
    return noting_full_disk(file, MEMFIT_NEXT(writev)(file, vectors, count));
  }
  long total = 0;
  for (const iovec& part : parts) {
    const long written = write_here(file, bytes(part.iov_base, part.iov_len));
    if (written < 0) {
      return total > 0 ? total : noting_full_disk(file, with_errno<ssize_t>(written));
    }
    total += written;
    if (static_cast<std::size_t>(written) < part.iov_len) {
      break;
    }
  }
  return total;
}

MEMFIT_HOOK(size_t, fwrite, const void* data, size_t size, size_t count, FILE* stream) {
  const std::string_view all = bytes(data, size * count);
  if (has_zero_run(all) && takes_holes(fileno(stream))) {
    flockfile(stream);
    const off_t start = std::fflush(stream) == 0 ? ftello(stream) : -1;
    const bool done = start >= 0 && write_sparse(fileno(stream), all, start) == std::ssize(all) &&
                      fseeko(stream, start + std::ssize(all), SEEK_SET) == 0;
    funlockfile(stream);
    if (done) {
      return count;
    }
  }
  // After a failure above, libc writes the same range again and records the error in the stream.
  const size_t written = MEMFIT_NEXT(fwrite)(data, size, count, stream);
  if (written < count && is_out_of_space(-errno)) {
    noting_full_disk(fileno(stream), -1);
  }
  return written;
}

// The kernel's own copying would fill the holes of a checkpoint that the job copies.
MEMFIT_HOOK(ssize_t, sendfile, int to, int from, off_t* offset, size_t size) {
  return noting_full_disk(to, takes_holes(to) && is_regular(from)
                                  ? copy_between(from, offset, to, nullptr, size)
                                  : MEMFIT_NEXT(sendfile)(to, from, offset, size));
}

MEMFIT_HOOK(ssize_t, copy_file_range, int from, off_t* from_offset, int to, off_t* to_offset,
            size_t size, unsigned flags) {
  return noting_full_disk(
      to, flags == 0 && takes_holes(to) && is_regular(from)
              ? copy_between(from, from_offset, to, to_offset, size)
              : MEMFIT_NEXT(copy_file_range)(from, from_offset, to, to_offset, size, flags));
}

MEMFIT_ALIAS(pwrite64, pwrite);
MEMFIT_ALIAS(sendfile64, sendfile);

}  // namespace memfit::guard
