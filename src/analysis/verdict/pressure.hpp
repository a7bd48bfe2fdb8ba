// What a job's cache does on a fuller card. Sizes that vary leave segments that no later request
// fits, until the reserve is many times the live memory. PyTorch frees them when the card is full,
// except for those that a live block pins.
#pragma once

#include "analysis/verdict/rank_outcome.hpp"

namespace memfit {

/// Replays a predicted job under smaller limits. Sets `least_taken` for each device whose cache
/// piles up, and doubts a fit that skipped sizes could have spoilt. Throws RecordingError.
void replay_under_pressure(Job& job);

/// Lowers a device's spare cache until its need exceeds the card on which it was seen to fail. A
/// replay can get through where the job did not, since the cache is then cut up in other places.
void keep_need_above_capacity(DeviceReport& device);

}  // namespace memfit
