// Calls that open, make, move and remove entries.
#include "guard/calls/handlers.hpp"
#include "guard/view/operations.hpp"

namespace memfit::guard::calls {

Reply open(const Request& request, At where, int flags, mode_t mode) {
  const Last last = last_for_open(flags);
  const bool changes = opens_for_change(flags);
  const std::optional<Entry> entry =
      changes ? request.locate(where, last) : request.locate_to_read(where, last);
  if (!entry) {
    return Reply::pass();
  }
  // What a terminal or /dev/stdout means depends on who opens it.
  const bool is_stream = entry->type == S_IFCHR || entry->type == S_IFIFO;
  if (!entry->diverted && !is_gpu_device(entry->path) &&
      (!changes || entry->allowed || is_stream)) {
    return Reply::pass();
  }
  if (entry->type == S_IFIFO) {
    return request.caller.open_fifo(entry->physical, flags);
  }
  if (changes) {
    request.caller.adopt_umask();
  }
  return Reply::descriptor(open_entry(request.layout, *entry, flags, mode));
}

Reply truncate(const Request& request, At where, off_t length) {
  const Entry entry = request.locate(where, Last::write);
  if (request.is_kernels(entry)) {
    return Reply::pass();
  }
  if (length < 0 || (entry.exists() && entry.type != S_IFREG && !entry.is_directory())) {
    return Reply::result(-EINVAL);
  }
  const int flags = O_WRONLY | O_CLOEXEC | (length == 0 ? O_TRUNC : 0);
  const Descriptor file(open_entry(request.layout, entry, flags, 0));
  return Reply::result(file ? sys(SYS_ftruncate, file.get(), length) : file.get());
}

Reply new_directory(const Request& request, At where, mode_t mode) {
  const Entry entry = request.locate(where, Last::name);
  if (request.is_kernels(entry)) {
    return Reply::pass();
  }
  request.caller.adopt_umask();
  return Reply::result(create_directory(request.layout, entry, mode));
}

Reply new_node(const Request& request, At where, mode_t mode, unsigned device) {
  if (S_ISCHR(mode) || S_ISBLK(mode)) {
    return Reply::result(-EPERM);
  }
  request.caller.adopt_umask();
  return Reply::result(create_node(
      request.layout, request.locate(where, Last::name),
      [&](const std::string& path) { return sys(SYS_mknodat, AT_FDCWD, path, mode, device); }));
}

Reply new_symlink(const Request& request, Address target, At where) {
  const std::optional<std::string> text = request.caller.read_text(target);
  if (!text) {
    return Reply::result(-EFAULT);
  }
  return Reply::result(
      create_node(request.layout, request.locate(where, Last::name),
                  [&](const std::string& path) { return make_symlink(*text, path); }));
}

Reply new_link(const Request& request, At from, At to, int flags) {
  const Thread thread = request.caller.thread();
  const bool by_descriptor =
      (flags & AT_EMPTY_PATH) != 0 && request.caller.read_text(from.path) == "";
  const Entry source =
      by_descriptor
          ? resolve(request.layout, thread, AT_FDCWD, thread.link_to(from.directory), Last::follow)
          : request.locate(from, (flags & AT_SYMLINK_FOLLOW) != 0 ? Last::follow : Last::link);
  return Reply::result(link_entry(request.layout, source, request.locate(to, Last::name)));
}

Reply remove(const Request& request, At where, int flags) {
  const Entry entry = request.locate(where, Last::name);
  if (request.is_kernels(entry)) {
    return Reply::pass();
  }
  return Reply::result((flags & AT_REMOVEDIR) != 0 ? remove_directory(request.layout, entry)
                                                   : unlink_entry(request.layout, entry));
}

Reply rename(const Request& request, At from, At to, unsigned flags) {
  return Reply::result(rename_entry(request.layout, request.locate(from, Last::name),
                                    request.locate(to, Last::name), flags));
}

}  // namespace memfit::guard::calls
