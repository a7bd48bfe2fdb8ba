// Preparing the view and the environment of a job.
#pragma once

#include <string>
#include <vector>

#include "guard/view/layout.hpp"

namespace memfit::guard {

inline constexpr const char* kCheckLibraryFlag = "--check-library";

/// Makes a view in the existing folder `root`. Throws Failure.
Layout create_view(const std::string& root, const std::vector<std::string>& allowed,
                   bool supervised, NetworkRules network);
/// Removes the part of the view in `root` that lies in /dev/shm.
void remove_memory_store(const std::string& root);

/// Puts the interposer first in LD_PRELOAD and makes sure that it loads, since the dynamic loader
/// would only warn and carry on. Throws Failure.
void preload_library(const Layout& layout);
/// Whether the interposer is at work in this process.
bool is_library_loaded();

}  // namespace memfit::guard
