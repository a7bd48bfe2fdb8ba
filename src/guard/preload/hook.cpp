#include "guard/preload/hook.hpp"

#include <unistd.h>

#include <cstring>

#include "guard/calls/table.hpp"
#include "guard/preload/local_caller.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {
namespace {

// The library is loaded from the view's folder, so no environment variable has to survive.
const Layout* load_layout() noexcept {
  alignas(std::max_align_t) static std::array<std::byte, 16384> memory;
  const Arena arena(memory);
  try {
    if (std::optional<Layout> loaded = Layout::load(parent_of(library_path()))) {
      return new Layout(std::move(*loaded));
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): reported below.
  }
  write_all(STDERR_FILENO, "memfit: the file guard's view is gone, so this process cannot run\n");
  _exit(125);
}

/// Loads the view before there are threads, so that no fork can catch it half loaded.
[[gnu::constructor]] void load_early() { layout(); }

}  // namespace

const char* library_path() {
  static const char* const path = [] {
    Dl_info library{};
    return dladdr(reinterpret_cast<void*>(&load_layout), &library) != 0 ? library.dli_fname : "";
  }();
  return path;
}

const Layout& layout() {
  // Never destroyed: exit handlers use files too.
  static const Layout* const loaded = load_layout();
  return *loaded;
}

long call_in_view(long number, const Arguments& arguments) noexcept {
  bool pass = false;
  const long result = contained([&] {
    const Reply reply = serve_file_call(number, {layout(), LocalCaller(), arguments});
    pass = reply.kind == Reply::Kind::pass;
    return reply.value;
  });
  return pass ? own_call(number, arguments) : result;
}

PhysicalPath::PhysicalPath(const char* path, int directory) : path_(path) {
  error_ = contained([&]() -> long {
    const LocalCaller caller;
    const std::optional<Entry> entry =
        Request{layout(), caller, {}}.locate_to_read({directory, to_argument(path)}, Last::read);
    if (!entry || !entry->diverted) {
      return 0;
    }
    if (!entry->exists() || entry->physical.size() >= buffer_.size()) {
      return entry->exists() ? -ENAMETOOLONG : entry->absence();
    }
    path_ = std::strcpy(buffer_.data(), entry->physical.c_str());
    return 0;
  });
}

}  // namespace memfit::guard
