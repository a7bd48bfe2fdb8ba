#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>

#include "recording/records.hpp"

namespace memfit::loops {

/// How much each Python stack held during one iteration, and when. Time is counted in requests.
struct Footprint {
  struct Share {
    std::uint64_t blocks = 0;
    Bytes held = 0;
    Bytes most = 0;
    Bytes peak = 0;  // The most that was live in all, just after one of its requests.
    std::uint64_t first_request = 0;
    std::uint64_t last_request = 0;
    std::uint64_t until = 0;  // When it gave up its last block.
  };
  using Shares = std::map<StackId, Share>;

  void allocated(StackId stack, Bytes size, std::uint64_t now, Bytes live) {
    Share& share = own.try_emplace(stack, Share{.first_request = now}).first->second;
    ++share.blocks;
    share.held += size;
    share.most = std::max(share.most, share.held);
    share.peak = std::max(share.peak, live);
    share.last_request = now;
    share.until = std::numeric_limits<std::uint64_t>::max();
  }

  void freed(StackId stack, Bytes size, std::uint64_t now, bool is_own) {
    Share& share = is_own ? own[stack] : left_over[stack];
    if (is_own) {
      --share.blocks;
      share.held -= size;
    } else {
      share.most += size;
      floor -= size;
    }
    share.until = share.held == 0 ? now : share.until;
  }

  Shares own;
  Shares left_over;  // Blocks from before the iteration that it freed, such as the last batch.
  Bytes floor = 0;   // Those that it did not free.
  std::map<StackId, Bytes> older;  // The same by stack.
};

}  // namespace memfit::loops
