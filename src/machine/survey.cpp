#include "machine/survey.hpp"

#include <unistd.h>

#include <algorithm>

namespace memfit::machine {

std::string Survey::add_card_pool(const Size& physical, const Size& capacity,
                                  const Size& available) {
  std::string id = "vram" + std::to_string(machine.pools.size());
  machine.pools.push_back({.id = id,
                           .physical = physical,
                           .capacity = capacity,
                           .available = least(available, capacity),
                           .reclaimable = known(0)});
  return id;
}

void Survey::give_own_pool(Device& device, const Size& physical) {
  device.pool = add_card_pool(physical, device.capacity, device.available);
}

void Survey::note(const std::string& kind, const std::string& text) {
  if (std::ranges::find(machine.notes, text, &Note::text) == machine.notes.end()) {
    machine.notes.push_back({kind, text});
  }
}

void Survey::set_processes(Device& device, const std::map<std::int64_t, Size>& used_by) const {
  // In a container the driver may list processes under the host's numbers, or not at all.
  device.own = unknown("the driver does not list this process");
  for (const auto& [pid, used] : used_by) {
    const File name = files.read("/proc/" + std::to_string(pid) + "/comm");
    device.processes.push_back(
        {pid, name.readable() ? std::optional(name.text()) : std::nullopt, used});
    if (pid == getpid()) {
      device.own = used;
    }
  }
}

void put_in_host_pool(Device& device) {
  device.pool = kHostPool;
  device.capacity = device.available = known(kUnlimited);
  device.used =
      device.processes.empty()
          ? unknown("the driver has no figure for an integrated GPU, and lists no process")
          : known(0);
  for (const Process& process : device.processes) {
    device.used = plus(device.used, process.used);
  }
}

void number_devices(std::vector<Device>& devices, const std::vector<int>& order,
                    const std::string& why_hidden) {
  for (Device& device : devices) {
    device.torch_index.reset();
    if (device.why_no_torch_index.empty()) {
      device.why_no_torch_index = why_hidden;
    }
  }
  for (int index = 0; index < std::ssize(order); ++index) {
    devices.at(order[index]).torch_index = index;
    devices.at(order[index]).why_no_torch_index.clear();
  }
}

std::string hidden_by(const char* name) {
  return std::string("hidden by ") + name + '=' + variable(name).value_or("");
}

}  // namespace memfit::machine
