#pragma once

#include "machine/files.hpp"

namespace memfit::machine {

/// The tightest bounds over this process's cgroup and its ancestors, in version 1 or 2.
struct Cgroup {
  Size limit = known(kUnlimited);
  Size throttle = known(kUnlimited);
  Size headroom = known(kUnlimited);
  Size reclaimable = known(0);  // The part of `headroom` that is inactive page cache.
  std::string path;             // Of the one that sets `headroom`. Empty for a container's root.
};

Cgroup read_cgroup(const Files& files);

}  // namespace memfit::machine
