// Textual operations on absolute paths that have no trailing slash.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace memfit::guard {

inline std::string join(std::string_view directory, std::string_view name) {
  std::string path;
  path.reserve(directory.size() + 1 + name.size());
  path.append(directory);
  if (!directory.ends_with('/')) {
    path += '/';
  }
  path.append(name);
  return path;
}

inline std::string parent_of(std::string_view path) {
  return std::string(path.substr(0, std::max<std::size_t>(path.rfind('/'), 1)));
}

inline std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// Whether `path` is `directory` or lies below it.
inline bool is_within(std::string_view path, std::string_view directory) {
  return directory == "/" || (path.starts_with(directory) &&
                              (path.size() == directory.size() || path[directory.size()] == '/'));
}

/// Removes and returns the text before the next `separator`.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

}  // namespace memfit::guard
