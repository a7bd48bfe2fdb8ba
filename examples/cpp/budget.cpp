// Prints how much a program can safely take on each NVIDIA card and on the host.
#include <iostream>
#include <memfit/machine.hpp>

namespace machine = memfit::machine;

namespace {

std::string in_words(const machine::Size& size) {
  return size.bytes ? std::to_string(*size.bytes >> 20) + " MiB"
                    : "an unknown amount: " + size.why_unknown;
}

}  // namespace

int main() {
  const machine::Machine found = machine::read();
  const machine::Budget budget = machine::budget(found, machine::Kind::cuda);
  for (const auto& [index, share] : budget.devices) {
    const machine::Device& device = *machine::find(found, machine::Kind::cuda, index);
    std::cout << "cuda:" << index << " is GPU "
              << (device.smi_index ? std::to_string(*device.smi_index) : "?") << " (" << device.name
              << ") and can take " << in_words(share) << '\n';
  }
  std::cout << "the host can take " << in_words(budget.host) << '\n';
  for (const machine::Note& note : found.notes) {
    std::cout << note.text << '\n';
  }
}
