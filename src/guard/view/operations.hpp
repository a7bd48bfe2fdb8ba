// File operations on resolved entries, with the results and errors of the system calls that they
// stand in for. Only allowed entries are changed for real.
#pragma once

#include <string>

#include "guard/view/resolve.hpp"
#include "guard/view/upper.hpp"

namespace memfit::guard {

/// Whether open() with these flags can change anything.
bool opens_for_change(int flags);
/// How open() with these flags treats its last component.
Last last_for_open(int flags);

/// Returns a descriptor.
long open_entry(const Layout& layout, const Entry& entry, int flags, mode_t mode);
long create_directory(const Layout& layout, const Entry& entry, mode_t mode);
/// Makes anything but a directory.
long create_node(const Layout& layout, const Entry& entry, const Maker& make);
long link_entry(const Layout& layout, const Entry& from, const Entry& to);
long unlink_entry(const Layout& layout, const Entry& entry);
long remove_directory(const Layout& layout, const Entry& entry);
/// `flags` are those of renameat2.
long rename_entry(const Layout& layout, const Entry& from, const Entry& to, unsigned flags);
/// Applies `change` to a version of the entry that the job may change.
long change_attributes(const Layout& layout, const Entry& entry, const Maker& change);

}  // namespace memfit::guard
