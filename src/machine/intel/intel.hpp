#pragma once

#include "machine/survey.hpp"

namespace memfit::machine::intel {

std::vector<Device> read_devices(Survey& survey);

}  // namespace memfit::machine::intel
