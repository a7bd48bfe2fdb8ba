#pragma once

#include "machine/amd/topology.hpp"

namespace memfit::machine::amd {

/// The nodes of one card, each with its device.
struct Card {
  std::vector<const Node*> nodes;
  std::vector<Device*> devices;
};

/// Gives the card's devices their pool, their figures and their processes.
void read_memory(const Card& card, Survey& survey);

}  // namespace memfit::machine::amd
