#pragma once

#include <string>

#include "recording/writer.hpp"

namespace memfit {

/// Copies a recording, less the blocks and phases that begin and end in a stretch of no interest.
/// The steps of such a stretch become `SkippedSteps`. What stays exact is up to `detail` records at
/// the start, at the end, and on each side of each device's peak and of the first and last failed
/// request. Throws RecordingError.
void condense(const std::string& path, Writer& out, Position detail);

}  // namespace memfit
