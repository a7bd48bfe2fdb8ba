#include "recorder/loops/iteration_meter.hpp"

#include <algorithm>
#include <utility>

#include "recorder/loops/hash.hpp"
#include "recorder/loops/sizes.hpp"

namespace memfit::loops {
namespace {

void add(Held& held, Bytes size) { held = {held.blocks + 1, held.bytes + size}; }
void remove(Held& held, Bytes size) { held = {held.blocks - 1, held.bytes - size}; }

}  // namespace

void IterationMeter::allocated(const record::Allocation& block) {
  if (block.stack >= all_.size()) {
    all_.resize(block.stack + 1);
    uncollected_.resize(block.stack + 1);
    devices_.resize(block.stack + 1);
  }
  const Bytes size = block.requested;
  blocks_[block.address] = {size, requests_++, block.stack, block.device};
  add(all_[block.stack], size);
  add(uncollected_[block.stack], size);
  devices_[block.stack] = block.device;
  live_ += size;
  on_device_.at(block.device) += size;
  peak_ = std::max(peak_, live_);
  has_several_devices_ = has_several_devices_ || on_device_.at(block.device) != live_;
  for (Open& open : open_) {
    open.seen.footprint.allocated(block.stack, size, requests_ - 1, live_);
    open.own += size;
    open.seen.own_peak = std::max(open.seen.own_peak, open.own);
    open.seen.fullest = std::max(open.seen.fullest, on_device_.at(block.device));
    if (live_ > open.seen.peak) {
      open.seen.peak = live_;
      open.seen.inherited_at_peak = live_ - open.own;
    }
  }
  if (!open_.empty()) {
    open_.back().seen.signature = mix(open_.back().seen.signature, size);
  }
}

std::optional<std::uint32_t> IterationMeter::freed(Address address) {
  const auto entry = blocks_.extract(address);
  if (!entry) {
    return std::nullopt;
  }
  const Block& block = entry.mapped();
  remove(all_[block.stack], block.size);
  if (block.collected) {
    collected_ -= block.size;
  } else {
    remove(uncollected_[block.stack], block.size);
  }
  live_ -= block.size;
  on_device_.at(block.device) -= block.size;
  for (Open& open : open_) {
    const bool is_own = block.number >= open.first_own;
    open.own -= is_own ? block.size : 0;
    open.seen.footprint.freed(block.stack, block.size, requests_, is_own);
  }
  const auto projection = projections_.find(block.stack);
  if (projection == projections_.end() ||
      all_[block.stack].bytes >= projection->second.witness_held / 2) {
    return std::nullopt;
  }
  projections_.erase(projection);
  return device_of(block.stack);
}

void IterationMeter::reserved(std::uint32_t device, Bytes size) {
  reserved_.at(device) = size;
  if (size > peak_reserved_.at(device)) {
    peak_reserved_.at(device) = size;
    for (Open& open : open_) {
      open.seen.reserve_rose = true;
    }
  }
}

void IterationMeter::called(std::uint64_t model) {
  ++calls_;
  for (Open& open : open_) {
    open.seen.models.insert(model);
  }
}

void IterationMeter::begin(bool is_iteration) {
  Open open{.requests_before = requests_,
            .calls_before = calls_,
            .collected_before = collected_,
            .projected_before = projected_outside_lists(),
            .first_own = requests_,
            .inner_ended_at = requests_,
            .collected_then = collected_};
  if (is_iteration && !open_.empty() && open_.back().inner_ended_at != requests_ &&
      open_.back().collected_then == collected_) {
    open.first_own = open_.back().inner_ended_at;
    for (const auto& [address, block] : blocks_) {
      if (block.number >= open.first_own) {
        open.own += block.size;
        open.seen.footprint.allocated(block.stack, block.size, requests_, live_);
      }
    }
  }
  open.seen.footprint.floor = live_ - open.own;
  open_.push_back(std::move(open));
}

Iteration IterationMeter::end(bool with_levels) {
  Open open = std::move(open_.back());
  open_.pop_back();
  if (!open_.empty()) {
    open_.back().inner_ended_at = requests_;
    open_.back().collected_then = collected_;
  }
  open.seen.requests = requests_ - open.requests_before;
  open.seen.calls = calls_ - open.calls_before;
  open.seen.collected = collected_ - std::min(collected_, open.collected_before);
  open.seen.projected = projected_outside_lists() - open.projected_before;
  open.seen.all_collected = collected_;
  if (with_levels) {
    open.seen.end = uncollected_;
    note_older_blocks(open.seen);
  }
  return std::move(open.seen);
}

void IterationMeter::note_older_blocks(Iteration& seen) const {
  for (StackId stack = 0; stack < all_.size(); ++stack) {
    const Footprint::Share own = value_of(seen.footprint.own, stack);
    if (all_[stack].blocks > own.blocks) {
      seen.footprint.older[stack] = all_[stack].bytes - own.held;
    }
    if (const Held& held = uncollected_[stack]; held.blocks > own.blocks && held.bytes > own.held) {
      seen.older.blocks += held.blocks - own.blocks;
      seen.older.bytes += held.bytes - own.held;
    }
  }
}

Bytes IterationMeter::collect(Address address) {
  const auto found = blocks_.find(address);
  if (found == blocks_.end() || found->second.collected) {
    return 0;
  }
  Block& block = found->second;
  block.collected = true;
  remove(uncollected_[block.stack], block.size);
  collected_ += block.size;
  last_collected_ = block.stack;
  return block.size;
}

void IterationMeter::uncollect(Address address) {
  const auto found = blocks_.find(address);
  if (found != blocks_.end() && std::exchange(found->second.collected, false)) {
    add(uncollected_[found->second.stack], found->second.size);
    collected_ -= found->second.size;
  }
}

std::uint32_t IterationMeter::project(StackId witness, std::int64_t change, std::int64_t in_lists) {
  Projection& projection = projections_[witness];
  projection.size = std::max<std::int64_t>(static_cast<std::int64_t>(projection.size) + change, 0);
  projection.in_lists = std::min(projection.in_lists + in_lists, projection.size);
  projection.witness_held = witness < all_.size() ? all_[witness].bytes : 0;
  return device_of(witness);
}

Bytes IterationMeter::projected(std::uint32_t device) const {
  Bytes size = 0;
  for (const auto& [witness, projection] : projections_) {
    size += device_of(witness) == device ? projection.size : 0;
  }
  return size;
}

std::int64_t IterationMeter::projected_outside_lists() const {
  Bytes size = 0;
  for (const auto& [witness, projection] : projections_) {
    size += projection.size - projection.in_lists;
  }
  return static_cast<std::int64_t>(size);
}

Bytes IterationMeter::most_reserved() const { return std::ranges::max(reserved_); }

std::uint32_t IterationMeter::device_of(StackId stack) const {
  return stack < devices_.size() ? devices_[stack] : 0;
}

}  // namespace memfit::loops
