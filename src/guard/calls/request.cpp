#include "guard/calls/request.hpp"

namespace memfit::guard {

Entry Request::locate(At where, Last last) const {
  const std::optional<std::string> text = caller.read_text(where.path);
  return text ? resolve(layout, caller.thread(), where.directory, *text, last)
              : Entry{.error = -EFAULT};
}

std::optional<Entry> Request::locate_to_read(At where, Last last) const {
  const std::optional<std::string> text = caller.read_text(where.path);
  if (!text || is_untouched(layout, caller.thread(), where.directory, *text)) {
    return std::nullopt;
  }
  Entry entry = resolve(layout, caller.thread(), where.directory, *text, last);
  const bool concerns_view = entry.diverted || entry.origin == Origin::merged ||
                             is_gpu_device(entry.path) || entry.type == S_IFLNK;
  return concerns_view ? std::optional(std::move(entry)) : std::nullopt;
}

bool Request::is_kernels(const Entry& entry) const {
  return entry.allowed && !entry.diverted && !layout.is_allowed_root(entry.path);
}

}  // namespace memfit::guard
