#pragma once

#include "machine/survey.hpp"

namespace memfit::machine::amd {

std::vector<Device> read_devices(Survey& survey);

}  // namespace memfit::machine::amd
