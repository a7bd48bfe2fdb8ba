// Directory listings, physical and as the view shows them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "guard/view/resolve.hpp"

namespace memfit::guard {

struct Name {
  std::string text;
  std::uint64_t inode;
  unsigned char type;  // DT_*

  [[nodiscard]] bool is_dot() const { return text == "." || text == ".."; }
};

/// Appends what is left to read of an open directory.
long read_names(int directory, std::vector<Name>& names);
/// Appends the physical entries of `path`, without "." and "..".
long read_names(const std::string& path, std::vector<Name>& names);

/// Whether the kernel's listing of `directory` differs from the view's.
inline bool needs_merging(const Entry& directory) {
  return directory.origin == Origin::own || directory.origin == Origin::merged;
}
/// The entry that an open descriptor refers to.
Entry resolve_descriptor(const Layout& layout, Thread thread, int descriptor);
/// Appends the view's entries of `directory`, with "." and "..".
long list(const Layout& layout, const Entry& directory, std::vector<Name>& names);
/// 0 if `directory` shows no entries, else -ENOTEMPTY or the reason why it cannot be read.
long check_empty(const Layout& layout, const Entry& directory);

}  // namespace memfit::guard
