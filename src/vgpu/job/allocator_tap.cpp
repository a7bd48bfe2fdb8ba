#include "vgpu/job/allocator_tap.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "vgpu/entry.hpp"

// c10::reportMemoryUsageToProfiler and c10::reportOutOfMemoryToProfiler. The allocator calls them
// in another library for every event, profiler or not, so a preloaded definition comes first.
#define MEMFIT_REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define MEMFIT_REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

namespace memfit::vgpu {

struct C10Device {
  std::int8_t type;
  std::int8_t index;
};

namespace {

constexpr std::int8_t kCuda = 1;
constexpr const char* kAllocator = "_ZN3c104cuda20CUDACachingAllocator9allocatorE";
constexpr const char* kCurrentStream = "_ZN3c104cuda20getCurrentCUDAStreamEa";
constexpr std::size_t kAllocateSlot = 2;  // In c10::Allocator, after the two destructors.

struct C10Stream {
  C10Device device;
  std::int64_t id;
};

// Only ever built in place by PyTorch; the destructor makes it return through memory as there.
struct C10DataPtr {
  std::array<void*, 4> opaque;
  ~C10DataPtr() {}  // NOLINT(modernize-use-equals-default)
};

struct Request {
  Bytes size = 0;
  std::uint64_t stream = 0;
  StackId stack = 0;
};

struct Expectation {
  Bytes size = 0;
  Category category = Category::workspace;
};

C10DataPtr (*pytorch_allocate)(void*, std::size_t) = nullptr;
C10Stream (*current_stream)(std::int8_t) = nullptr;

thread_local std::optional<Request> request;
thread_local bool refused = false;
thread_local Bytes last_failure = 0;
thread_local std::array<Expectation, 2> expectations;  // An RNN asks for two at once.

void* find(const char* library, const char* symbol) {
  void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return loaded == nullptr ? nullptr : dlsym(loaded, symbol);
}

// The reports come under the allocator's lock, where taking the GIL could deadlock, and without
// the size that was asked for. So the request is noted on the way in.
C10DataPtr allocate(void* allocator, std::size_t size) {
  if (size > 0 && watcher().recording()) {
    const StackId stack = current_stack();
    request = Request{size, static_cast<std::uint64_t>(current_stream(-1).id), stack};
  }
  return pytorch_allocate(allocator, size);
}

bool is_watched(C10Device device) {
  if (device.type == kCuda && pytorch_allocate == nullptr && watcher().recording()) {
    watcher().gap("not_attached", "");
  }
  return device.type == kCuda && pytorch_allocate != nullptr &&
         check_device(device.index) == kSuccess;
}

// `raw_alloc` goes round `allocate`, and has no request.
Request take_request(Bytes block) {
  const std::optional<Request> taken = std::exchange(request, std::nullopt);
  return taken && taken->size <= block
             ? *taken
             : Request{.size = block, .stack = watcher().backward_stack()};
}

void on_allocation(std::uint32_t device, Address address, Bytes size, AllocatorTotals totals) {
  const Request asked = take_request(size);
  refused = false;
  last_failure = 0;
  contents().allocated(address, asked.size);
  watcher().allocated({device, address, size, asked.size, asked.stream, asked.stack}, totals);
  for (Expectation& expected : expectations) {
    if (expected.size == asked.size) {
      watcher().label(address, std::exchange(expected, {}).category, true);
      break;
    }
  }
}

}  // namespace

MEMFIT_EXPORT void report_usage(void*, std::int64_t, std::size_t, std::size_t,
                                C10Device) __asm__(MEMFIT_REPORT_USAGE);
MEMFIT_EXPORT void report_failure(std::int64_t, std::size_t, std::size_t,
                                  C10Device) __asm__(MEMFIT_REPORT_FAILURE);

void report_usage(void* block, std::int64_t change, std::size_t allocated, std::size_t reserved,
                  C10Device device) {
  if (is_watched(device)) {
    const auto index = static_cast<std::uint8_t>(device.index);
    if (change > 0) {
      on_allocation(index, address_of(block), change, {allocated, reserved});
    } else {
      contents().freed(address_of(block));
      watcher().freed(index, address_of(block), {allocated, reserved});
    }
  }
  static const auto next =
      reinterpret_cast<decltype(&report_usage)>(find("libc10.so", MEMFIT_REPORT_USAGE));
  if (next != nullptr) {
    next(block, change, allocated, reserved, device);
  }
}

void report_failure(std::int64_t size, std::size_t allocated, std::size_t reserved,
                    C10Device device) {
  if (is_watched(device)) {
    const Request asked = take_request(size);
    last_failure = asked.size;
    watcher().out_of_memory({.device = static_cast<std::uint8_t>(device.index),
                             .requested = asked.size,
                             .stack = asked.stack,
                             .refused_by_driver = std::exchange(refused, false)});
  }
  static const auto next =
      reinterpret_cast<decltype(&report_failure)>(find("libc10.so", MEMFIT_REPORT_FAILURE));
  if (next != nullptr) {
    next(size, allocated, reserved, device);
  }
}

std::string install_allocator_tap() {
  for (const char* symbol :
       {MEMFIT_REPORT_USAGE, MEMFIT_REPORT_FAILURE, kAllocator, kCurrentStream}) {
    if (find("libc10_cuda.so", symbol) == nullptr) {
      return symbol;
    }
  }
  current_stream =
      reinterpret_cast<decltype(current_stream)>(find("libc10_cuda.so", kCurrentStream));
  void*** allocator = *static_cast<void****>(find("libc10_cuda.so", kAllocator));
  if (allocator == nullptr) {
    return "a CUDA allocator";
  }
  void** slot = *allocator + kAllocateSlot;
  const auto page = static_cast<Address>(sysconf(_SC_PAGESIZE));
  if (mprotect(reinterpret_cast<void*>(address_of(slot) / page * page), page,
               PROT_READ | PROT_WRITE) != 0) {
    return "a writable allocator table";
  }
  if (pytorch_allocate == nullptr) {
    pytorch_allocate = reinterpret_cast<decltype(pytorch_allocate)>(
        std::exchange(*slot, reinterpret_cast<void*>(&allocate)));
  }
  return "";
}

bool is_allocator(const void* code) {
  thread_local std::pair<const void*, bool> last;  // `dladdr` searches a whole symbol table.
  if (last.first != code) {
    Dl_info found{};
    last = {code,
            dladdr(code, &found) != 0 && std::strstr(found.dli_fname, "libc10_cuda") != nullptr};
  }
  return last.second;
}

void driver_refused(int device, Bytes size, const void* caller) {
  if (is_allocator(caller)) {
    refused = true;  // It frees its cache and tries again, and reports if that fails too.
  } else {
    watcher().out_of_memory({.device = static_cast<std::uint32_t>(device),
                             .requested = size,
                             .stack = current_stack()});
  }
}

void expect_modelled(Bytes size, Category category) {
  expectations = {expectations[1], Expectation{size, category}};
}

void did_without(Bytes size) {
  if (size > 0 && std::exchange(last_failure, 0) == size) {
    watcher().retract_out_of_memory();
  }
}

}  // namespace memfit::vgpu
