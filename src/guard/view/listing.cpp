#include "guard/view/listing.hpp"

#include <dirent.h>

#include <algorithm>
#include <unordered_set>

#include "guard/view/kernel.hpp"
#include "guard/view/markers.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {
namespace {

long read_with_dots(const std::string& path, std::vector<Name>& names) {
  const Descriptor directory = open_file(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  return directory ? read_names(directory.get(), names) : directory.get();
}

}  // namespace

long read_names(int directory, std::vector<Name>& names) {
  // The spare record keeps a whole dirent64 in bounds wherever the last, shorter one starts.
  constexpr std::size_t kBytes = std::size_t{32} * 1024;
  std::vector<char> buffer(kBytes + sizeof(dirent64));
  long length = 0;
  while ((length = sys(SYS_getdents64, directory, buffer.data(), kBytes)) > 0) {
    for (long offset = 0; offset < length;) {
      const auto* record = reinterpret_cast<const dirent64*>(buffer.data() + offset);
      names.push_back({record->d_name, record->d_ino, record->d_type});
      offset += record->d_reclen;
    }
  }
  return length;
}

long read_names(const std::string& path, std::vector<Name>& names) {
  const long result = read_with_dots(path, names);
  std::erase_if(names, [](const Name& name) { return name.is_dot(); });
  return result;
}

Entry resolve_descriptor(const Layout& layout, Thread thread, int descriptor) {
  return resolve(layout, thread, AT_FDCWD, thread.link_to(descriptor), Last::follow);
}

long list(const Layout& layout, const Entry& directory, std::vector<Name>& names) {
  if (!needs_merging(directory)) {
    return read_with_dots(directory.physical, names);
  }
  const std::string upper = layout.upper(directory.path);
  std::vector<Name> above;
  if (const long result = read_with_dots(upper, above); result < 0) {
    return result;
  }
  std::unordered_set<std::string> taken;
  for (Name& name : above) {
    taken.insert(name.text);
    if (name.type == DT_LNK || name.type == DT_UNKNOWN) {
      const UpperEntry entry = inspect(join(upper, name.text));
      if (entry.kind == UpperEntry::Kind::whiteout) {
        continue;
      }
      name.type = IFTODT(entry.source.empty() ? entry.type : type_of(entry.source));
    }
    names.push_back(std::move(name));
  }
  if (directory.origin == Origin::own) {
    return 0;
  }
  std::vector<Name> below;
  const long result = read_with_dots(directory.path, below);
  for (Name& name : below) {
    if (!taken.contains(name.text)) {
      names.push_back(std::move(name));
    }
  }
  return result;
}

long check_empty(const Layout& layout, const Entry& directory) {
  std::vector<Name> names;
  if (const long result = list(layout, directory, names); result < 0) {
    return result;
  }
  return std::ranges::all_of(names, &Name::is_dot) ? 0 : -ENOTEMPTY;
}

}  // namespace memfit::guard
