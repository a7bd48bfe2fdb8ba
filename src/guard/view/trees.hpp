// Copying and removing physical files and trees.
#pragma once

#include <sys/types.h>

#include <string>

namespace memfit::guard {

/// Gives the owner full access to a directory for a while, whatever mode the job has set.
class Unlocked {
 public:
  explicit Unlocked(std::string directory);
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  std::string directory_;
  mode_t restore_ = 0;  // With its type bits, so 0 means that nothing was changed.
};

enum class Contents { keep, drop };

/// Copies a regular file or a symlink, with its mode, times and extended attributes, to a new name.
long copy_file(const std::string& from, const std::string& to, Contents contents = Contents::keep);
/// Rebuilds a tree of the job's under a new name, without markers, by hard links where possible.
long rebuild_tree(const std::string& from, const std::string& to);
/// Follows no symlink.
long remove_tree(const std::string& path);

}  // namespace memfit::guard
