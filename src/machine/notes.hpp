#pragma once

#include "machine/survey.hpp"

namespace memfit::machine {

std::string vendor_of(Kind kind);

/// The notes that hold for any vendor, and that need the final indices and the host's pool.
void add_general_notes(Survey& survey);

}  // namespace memfit::machine
