// What an upper tree records besides files. Markers are dangling symlinks: any user can make one on
// any file system, a rename swaps one atomically, and the kernel cannot follow one to a real file.
#pragma once

#include <string>
#include <string_view>

#include "guard/view/kernel.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {

/// The target of a whiteout, which hides the real entry of its name.
inline constexpr std::string_view kWhiteout = "/dev/null/memfit-deleted";
/// Followed by a real file's path: that file was renamed to here, and has not been copied.
inline constexpr std::string_view kRedirect = "/dev/null/memfit-moved";
/// A whiteout of this name says that the upper directory's mode and owner replace the real ones.
inline constexpr std::string_view kOwnAttributes = ".memfit-own-attributes";

struct UpperEntry {
  enum class Kind { absent, whiteout, redirect, plain };
  Kind kind = Kind::absent;
  mode_t type = 0;     // Of a plain entry.
  std::string source;  // Of a redirect.
  long error = 0;      // Why an absent entry could not be reached.
};

inline UpperEntry inspect(const std::string& upper) {
  Status status{};
  if (const long error = link_status(upper, status); error < 0) {
    return {.error = error};
  }
  if (S_ISLNK(status.st_mode)) {
    const std::string target = read_link(upper);
    if (target == kWhiteout) {
      return {.kind = UpperEntry::Kind::whiteout};
    }
    if (target.starts_with(kRedirect)) {
      return {.kind = UpperEntry::Kind::redirect, .source = target.substr(kRedirect.size())};
    }
  }
  return {.kind = UpperEntry::Kind::plain, .type = status.st_mode & S_IFMT};
}

inline long make_whiteout(const std::string& upper) {
  return make_symlink(std::string(kWhiteout), upper);
}

inline long make_redirect(const std::string& source, const std::string& upper) {
  return make_symlink(std::string(kRedirect) + source, upper);
}

inline bool has_own_attributes(const std::string& upper_directory) {
  Status status{};
  // Only the job's own chmod can have made an upper directory unsearchable.
  const long result = link_status(join(upper_directory, kOwnAttributes), status);
  return result == 0 || result == -EACCES;
}

}  // namespace memfit::guard
