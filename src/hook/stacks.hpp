// The Python stack behind an allocation in a real job. PyTorch allocates without the GIL, and at
// times under a lock that a thread with the GIL is waiting for, so taking it there could deadlock.
// The stack is noted instead whenever PyTorch lets go of the GIL.
#pragma once

#include <cstdint>

namespace memfit::hook {

/// Changes whenever this thread comes back to Python from one of PyTorch's calls.
std::uint64_t calls_returned();

}  // namespace memfit::hook
