// Writing that leaves runs of zeros as holes: a predicted job's checkpoints are mostly zeros.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string_view>

namespace memfit::guard {

/// Shorter runs are not worth the system calls.
inline constexpr std::size_t kHoleBytes = 8192;

bool has_zero_run(std::string_view data);
/// Like pwrite on a regular file that is not in append mode.
long write_sparse(int file, std::string_view data, off_t offset);
/// Copies up to `limit` bytes between regular files, and returns how many.
long copy_sparse(int from, off_t from_offset, int to, off_t to_offset, std::size_t limit);

}  // namespace memfit::guard
