#include "guard/launcher/setup.hpp"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "guard/launcher/failure.hpp"
#include "guard/view/kernel.hpp"
#include "guard/view/paths.hpp"
#include "guard/view/trees.hpp"

namespace memfit::guard {
namespace {

constexpr std::string_view kLibrary = "libmemfit_guard.so";
constexpr std::string_view kMemoryLink = "memory";
constexpr std::string_view kMemoryPrefix = "/dev/shm/.memfit-guard-";

std::string canonical_folder(const std::string& path, const std::string& role) {
  std::error_code error;
  std::string folder = std::filesystem::canonical(path, error);
  if (error || type_of(folder) != S_IFDIR) {
    throw Failure("cannot use " + path + " as " + role, error ? error.value() : ENOTDIR);
  }
  return folder;
}

/// Shared memory stays in memory if it can. Returns an empty path otherwise.
std::string create_memory_store(const std::string& root) {
  std::string store = std::string(kMemoryPrefix) + random_name(12);
  // The link comes first, so that the folder can always be found for removal.
  require(make_symlink(store, join(root, kMemoryLink)), "cannot create the view in " + root);
  return type_of(std::string(kSharedMemory)) == S_IFDIR && make_directory(store, S_IRWXU) == 0
             ? store
             : "";
}

bool library_loads() {
  std::string program = "/proc/self/exe";
  std::string flag = kCheckLibraryFlag;
  const std::array<char*, 3> arguments{program.data(), flag.data(), nullptr};
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addclose(&quiet, STDERR_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, program.c_str(), &quiet, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&quiet);
  require(-error, "cannot start a process");
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

Layout create_view(const std::string& root, const std::vector<std::string>& allowed,
                   bool supervised, NetworkRules network) {
  if (read_link("/proc/self") != std::to_string(getpid())) {
    throw Failure("the file guard needs /proc, mounted for this PID namespace");
  }
  Layout::Settings settings{.root = canonical_folder(root, "the view's folder"),
                            .supervised = supervised,
                            .network = network};
  if (settings.root.find_first_of(" :") != std::string::npos) {
    throw Failure("LD_PRELOAD cannot name a file in " + settings.root +
                  ", whose path has a space or a colon");
  }
  for (const std::string& folder : allowed) {
    settings.allowed.push_back(canonical_folder(folder, "a folder to allow writes to"));
  }
  settings.memory_root = create_memory_store(settings.root);
  Layout layout(std::move(settings));
  require(layout.create(), "cannot create the view in " + root);
  return layout;
}

void remove_memory_store(const std::string& root) {
  const std::string store = read_link(join(root, kMemoryLink));
  if (store.starts_with(kMemoryPrefix) && parent_of(store) == kSharedMemory) {
    remove_tree(store);
  }
}

void preload_library(const Layout& layout) {
  const std::string library = join(parent_of(read_link("/proc/self/exe")), kLibrary);
  require(check_access(library, R_OK), "cannot read " + library);
  // The link's path has no spaces, and tells the library where its view is.
  std::string preload = join(layout.settings().root, kLibrary);
  require(make_symlink(library, preload), "cannot create the view in " + layout.settings().root);
  if (const char* others = std::getenv("LD_PRELOAD"); others != nullptr && *others != '\0') {
    preload.append(":").append(others);
  }
  require(or_errno(setenv("LD_PRELOAD", preload.c_str(), 1)), "cannot set LD_PRELOAD");
  if (!library_loads()) {
    throw Failure("the dynamic loader cannot load " + library);
  }
}

bool is_library_loaded() {
  Dl_info owner{};
  return dladdr(dlsym(RTLD_DEFAULT, "open"), &owner) != 0 && name_of(owner.dli_fname) == kLibrary;
}

}  // namespace memfit::guard
