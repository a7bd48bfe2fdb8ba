#include <unistd.h>

#include "machine/apple/apple.hpp"
#include "machine/library.hpp"

namespace memfit::machine::apple {
namespace {

// vm_statistics64, of mach/vm_statistics.h. It counts pages.
struct Pages {
  std::uint32_t free;  // Includes `speculative`, as `file_backed` does.
  std::uint32_t active;
  std::uint32_t inactive;
  std::uint32_t wired;
  std::array<std::uint64_t, 9> events;
  std::uint32_t purgeable;
  std::uint32_t speculative;
  std::array<std::uint64_t, 4> compressor_events;
  std::uint32_t compressor;
  std::uint32_t throttled;
  std::uint32_t file_backed;
  std::uint32_t anonymous;
  std::uint64_t compressed;
};
constexpr int kHostVmInfo64 = 4;

// rusage_info_v0, of sys/resource.h.
struct Usage {
  UuidBytes uuid;
  std::array<std::uint64_t, 7> unread;
  std::uint64_t footprint;  // Unlike the resident size, it includes Metal's buffers.
  std::array<std::uint64_t, 2> times;
};

Size read_total(const Library& system) {
  std::uint64_t total = 0;
  std::size_t length = sizeof total;
  const int status = system.call("sysctlbyname", "hw.memsize", static_cast<void*>(&total), &length,
                                 static_cast<void*>(nullptr), std::size_t{0});
  return status == 0 && total > 0 ? known(total) : unknown("sysctl hw.memsize failed");
}

// The footprint, less what the devices will add to the pool's figure.
Size read_own(const Library& system, const Survey& survey) {
  Usage usage{};
  if (system.call("proc_pid_rusage", getpid(), 0, &usage) != 0) {
    return unknown("proc_pid_rusage failed");
  }
  Size own = known(usage.footprint);
  for (const Device& device : survey.machine.devices) {
    own = device.pool == kHostPool ? minus(own, device.own) : own;
  }
  return own;
}

}  // namespace

HostMemory read_host(const Survey& survey) {
  const Library system(survey.sources.libraries.system);
  Pool pool{.id = kHostPool, .limit = Limit::ram, .own = read_own(system, survey)};
  pool.physical = pool.capacity = read_total(system);
  pool.available = pool.reclaimable = unknown("host_statistics64 failed");
  const auto host = static_cast<unsigned>(system.call("mach_host_self"));
  std::size_t page_size = 0;
  Pages pages{};
  unsigned length = sizeof pages / sizeof(int);
  if (system.call("host_page_size", host, &page_size) == 0 &&
      system.call("host_statistics64", host, kHostVmInfo64, &pages, &length) == 0) {
    // Inactive pages are not counted: the anonymous ones can only be compressed or swapped.
    pool.reclaimable = times(known(Bytes{pages.file_backed} + pages.purgeable), page_size);
    const Size free = times(minus(known(pages.free), known(pages.speculative)), page_size);
    pool.available = least(plus(free, pool.reclaimable), pool.physical);
  }
  return {pool, pool.available};
}

}  // namespace memfit::machine::apple
