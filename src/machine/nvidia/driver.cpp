#include "machine/nvidia/driver.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "machine/library.hpp"

namespace memfit::machine::nvidia {
namespace {

constexpr int kNoDevice = 100;
constexpr int kInvalidDevice = 101;  // From cuInit, for a mask that repeats a card.
constexpr int kIntegratedAttribute = 18;
// Without persistence mode the driver takes seconds to start each card.
constexpr int kPatienceMilliseconds = 30'000;

// Plain bytes, to cross a pipe. PyTorch's index is one signed byte.
struct Answer {
  int status;
  int count;
  std::array<DriverDevice, 128> devices;
};

void enumerate(const Library& cuda, Answer& answer) {
  answer.status = cuda.call("cuDeviceGetCount", &answer.count);
  answer.count = std::clamp(answer.count, 0, static_cast<int>(answer.devices.size()));
  for (int ordinal = 0; answer.status == 0 && ordinal < answer.count; ++ordinal) {
    int device = 0;
    answer.status = cuda.call("cuDeviceGet", &device, ordinal);
    DriverDevice& found = answer.devices.at(ordinal);
    // Only the second version tells MIG instances apart.
    found.has_uuid = cuda.call("cuDeviceGetUuid_v2", &found.uuid, device) == 0 ||
                     cuda.call("cuDeviceGetUuid", &found.uuid, device) == 0;
    cuda.call("cuDeviceGetName", found.name.data(), static_cast<int>(found.name.size()), device);
    cuda.call("cuDeviceGetPCIBusId", found.pci.data(), static_cast<int>(found.pci.size()), device);
    cuda.call("cuDeviceTotalMem_v2", &found.total, device);
    cuda.call("cuDeviceGetAttribute", &found.integrated, kIntegratedAttribute, device);
  }
}

DriverReading reading_of(const Answer& answer) {
  if (answer.status == kNoDevice || answer.status == kInvalidDevice) {
    return {.devices = std::vector<DriverDevice>{}};
  }
  if (answer.status != 0) {
    return {.failure = "the CUDA driver gives error " + std::to_string(answer.status)};
  }
  return {.devices = std::vector(answer.devices.begin(), answer.devices.begin() + answer.count)};
}

[[noreturn]] void serve(const Library& cuda, Answer& answer, int out) {
  answer.status = cuda.call("cuInit", 0U);
  if (answer.status == 0) {
    enumerate(cuda, answer);
  }
  // Blocking writes to a pipe are whole unless a signal comes, and the parent checks the length.
  _exit(write(out, &answer, sizeof answer) == sizeof answer ? 0 : 1);
}

bool receive(int in, Answer& answer) {
  auto* bytes = reinterpret_cast<char*>(&answer);
  for (std::size_t have = 0; have < sizeof answer;) {
    pollfd waiting{.fd = in, .events = POLLIN};
    const int ready = poll(&waiting, 1, kPatienceMilliseconds);
    const ssize_t count = ready > 0 ? ::read(in, bytes + have, sizeof answer - have) : ready;
    if (count == 0 || (count < 0 && errno != EINTR)) {
      return false;
    }
    have += std::max<ssize_t>(count, 0);
  }
  return true;
}

}  // namespace

DriverReading ask_running_driver(const std::string& library) {
  const auto answer = std::make_unique<Answer>();
  enumerate(Library(library, RTLD_NOLOAD), *answer);
  return reading_of(*answer);
}

DriverReading ask_driver_in_child(const std::string& library) {
  const Library cuda(library);
  if (!cuda.loaded()) {
    return {.failure = cuda.error()};
  }
  const auto answer = std::make_unique<Answer>();
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) {
    return {.failure = std::string("cannot make a pipe: ") + std::strerror(errno)};
  }
  for (const int end : ends) {
    fcntl(end, F_SETFD, FD_CLOEXEC);
  }
  const pid_t child = fork();
  if (child == 0) {
    serve(cuda, *answer, ends[1]);
  }
  const std::string failure = child < 0 ? std::string("cannot fork: ") + std::strerror(errno)
                                        : "the CUDA driver crashed or hung";
  close(ends[1]);
  const bool answered = child > 0 && receive(ends[0], *answer);
  close(ends[0]);
  if (child > 0 && waitpid(child, nullptr, WNOHANG) == 0) {
    kill(child, SIGKILL);
    // A process that hangs inside the kernel's driver cannot be waited for.
    while (waitpid(child, nullptr, answered ? 0 : WNOHANG) < 0 && errno == EINTR) {
    }
  }
  return answered ? reading_of(*answer) : DriverReading{.failure = failure};
}

}  // namespace memfit::machine::nvidia
