#include "guard/launcher/landlock.hpp"

#include <sys/prctl.h>

#include <cstdint>
#include <vector>

#include "guard/launcher/failure.hpp"
#include "guard/view/kernel.hpp"
#include "guard/view/listing.hpp"

namespace memfit::guard {
namespace {

// The kernel's interface is spelled out so that the build does not depend on the age of its
// headers.
constexpr long kCreateRuleset = 444;
constexpr long kAddRule = 445;
constexpr long kRestrictSelf = 446;
constexpr int kAskVersion = 1;
constexpr int kPathBeneath = 1;

constexpr std::uint64_t kWriteFile = 1U << 1;
constexpr std::uint64_t kRemoveAndMake = 0x1ffU << 4;
constexpr std::uint64_t kReparent = 1U << 13;  // Version 2.
constexpr std::uint64_t kTruncate = 1U << 14;  // Version 3.

struct [[gnu::packed]] PathRule {
  std::uint64_t rights;
  std::int32_t path;
};

long version() { return sys(kCreateRuleset, nullptr, 0, kAskVersion); }

long grant(const Descriptor& ruleset, const std::string& path, std::uint64_t rights) {
  const Descriptor target = open_file(path, O_PATH);
  const PathRule rule{rights, target.get()};
  return target ? sys(kAddRule, ruleset.get(), kPathBeneath, &rule, 0) : target.get();
}

/// Output that the user redirected to a file may be opened again as /dev/stdout.
std::vector<std::string> inherited_outputs() {
  std::vector<Name> names;
  read_names("/proc/self/fd", names);
  std::vector<std::string> links;
  for (const Name& name : names) {
    const long flags = sys(SYS_fcntl, std::stoi(name.text), F_GETFL);
    if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY) {
      links.push_back("/proc/self/fd/" + name.text);
    }
  }
  return links;
}

}  // namespace

bool has_landlock() { return version() >= 2; }

void apply_landlock(const Layout& layout) {
  const std::uint64_t write = kWriteFile | (version() >= 3 ? kTruncate : 0);
  const std::uint64_t all = write | kRemoveAndMake | kReparent;
  std::vector<std::string> streams = inherited_outputs();
  streams.insert(streams.end(), {"/dev/null", "/dev/zero", "/dev/full", "/dev/random",
                                 "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts", "/proc"});
  std::vector<std::string> folders = layout.settings().allowed;
  folders.push_back(layout.settings().root);
  if (!layout.settings().memory_root.empty()) {
    folders.push_back(layout.settings().memory_root);
  }

  const Descriptor ruleset(
      require(sys(kCreateRuleset, &all, sizeof all, 0), "cannot create the Landlock rules"));
  for (const std::string& folder : folders) {
    require(grant(ruleset, folder, all), "Landlock cannot allow writes to " + folder);
  }
  for (const std::string& stream : streams) {
    grant(ruleset, stream, write);  // It may be absent, or a pipe, which needs no rule.
  }
  require(sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "cannot give up new privileges");
  require(sys(kRestrictSelf, ruleset.get(), 0), "cannot apply Landlock");
}

}  // namespace memfit::guard
