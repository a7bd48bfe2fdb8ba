// Path resolution in the view: what a name means once the upper tree is laid over the real one.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <string>
#include <string_view>

#include "guard/view/layout.hpp"

namespace memfit::guard {

/// The thread whose working directory, descriptors and /proc/self a path refers to.
struct Thread {
  pid_t id = 0;  // 0 is the calling thread.

  /// The link in /proc to `descriptor`, or to the working directory for AT_FDCWD.
  [[nodiscard]] std::string link_to(int descriptor) const;
};

enum class Origin {
  missing,
  real,    // Untouched.
  moved,   // A real file under a new name.
  own,     // In the upper tree alone.
  merged,  // A directory in both trees.
};

struct Entry {
  long error = 0;        // A negated errno. A missing last component is no error.
  std::string path;      // As the job sees it, without symlinks.
  std::string physical;  // What to read. A merged directory keeps its real identity.
  Origin origin = Origin::missing;
  mode_t type = 0;
  mode_t real_type = 0;  // Of the real entry at `path`, hidden or not; 0 if there is none.
  bool whiteout = false;
  bool allowed = false;      // Changes here are real.
  bool diverted = false;     // The kernel would resolve the original name differently.
  bool real_parent = false;  // The parent is a real or merged directory.
  bool ends_in_dot = false;  // Named by "." or "..".
  bool ends_in_slash = false;

  [[nodiscard]] bool exists() const { return error == 0 && origin != Origin::missing; }
  [[nodiscard]] bool is_directory() const { return type == S_IFDIR; }
  /// Why the entry does not exist.
  [[nodiscard]] long absence() const;
};

/// What to do with a symlink in the last component.
enum class Last {
  name,    // Keep it: the call is about the directory entry.
  link,    // Keep it unless a slash follows.
  read,    // Follow it, but leave /proc's links to open files to the kernel.
  write,   // Follow it, but leave /proc's links to files open for writing to the kernel.
  create,  // As `write`, but keep it if a slash follows.
  follow,  // Follow it.
};

Entry resolve(const Layout& layout, Thread thread, int directory, std::string_view path, Last last);
inline Entry resolve(const Layout& layout, std::string_view path, Last last) {
  return resolve(layout, {}, AT_FDCWD, path, last);
}

/// The entry `name` of `directory`, not followed.
Entry look_up(const Layout& layout, const Entry& directory, std::string_view name);

/// The fast path, three system calls at any depth: true only if the view has no bearing on `path`.
bool is_untouched(const Layout& layout, Thread thread, int directory, std::string_view path);

/// Whether `path` names a device node of a GPU.
bool is_gpu_device(std::string_view path);

}  // namespace memfit::guard
