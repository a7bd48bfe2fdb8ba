// The steps by which the upper tree changes. None of them writes to a real path.
#pragma once

#include <functional>
#include <string>

#include "guard/view/resolve.hpp"
#include "guard/view/trees.hpp"

namespace memfit::guard {

/// Makes something at the physical path that it is given. A result of 0 or more is success.
using Maker = std::function<long(const std::string&)>;

/// An unused name from which a rename can reach `layout.upper(path)`.
std::string scratch_name(const Layout& layout, std::string_view path);
/// Makes sure that the visible directory `path` has an upper directory.
long scaffold(const Layout& layout, const std::string& path);
/// The physical directory whose mode and owner count for the real or merged directory `path`.
std::string attributes_of(const Layout& layout, const std::string& path);
/// Whether the job could add or remove `entry` if there were no view.
long check_parent_writable(const Layout& layout, const Entry& entry);

/// Puts what `scratch` holds in place of a marker or of nothing, or removes it and fails: with
/// -EEXIST if another process was first.
long publish(const Layout& layout, const std::string& scratch, const std::string& path);
/// Makes the missing `entry`, and returns what `make` returned.
long create(const Layout& layout, const Entry& entry, const Maker& make);
/// Gives `entry` an upper version that can be changed in place.
long copy_up(const Layout& layout, const Entry& entry, Contents contents = Contents::keep);
/// Gives `entry` an upper version that needs nothing at its real path and so can be renamed.
/// No file's data is copied.
long detach(const Layout& layout, const Entry& entry);
/// Adds whiteouts to the tree `upper` until nothing of the real directory `path` would show in it.
long cover(const std::string& upper, const std::string& path);
/// Removes an upper directory that holds only whiteouts.
long remove_upper_directory(const std::string& upper);
/// Hides the real entry at `entry`'s path and drops any upper version but a directory.
long erase(const Layout& layout, const Entry& entry);

}  // namespace memfit::guard
