#include "analysis/advice/trials.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/advice/least_reserve.hpp"
#include "analysis/timeline/growth.hpp"

namespace memfit::advice {
namespace {

constexpr Bytes kTolerance = 100;  // One part in this many.
// One PyTorch release for each way of breaking ties between equal free blocks. Both are tried, as a
// snapshot does not name its release, and rising addresses make the first act like the second.
constexpr allocator::Release kTiesByAddress{2, 12};
constexpr allocator::Release kTiesByAge{2, 14};

// What the driver can give to PyTorch's allocator.
std::optional<Bytes> room(const Trace& trace, std::optional<Bytes> total,
                          std::optional<Bytes> overhead) {
  return total ? std::optional(*total - std::min(*total, overhead.value_or(0) + trace.outside))
               : std::nullopt;
}

allocator::Options without_limit(allocator::Options options) {
  options.capacity.reset();
  return options;
}

}  // namespace

Calibration Calibration::of(const Timeline& timeline, const Trace& trace, std::uint32_t device) {
  const record::Device& card = timeline.devices.at(device).card;
  // A recording that is held against a card has not been kept within it.
  const bool was_limited =
      card.limited && !(timeline.properties.contains("judged_on") &&
                        trace.peak_reserved > room(trace, card.total, card.overhead));
  allocator::Options options{
      .kind = card.kind,
      .torch = allocator::Release::parse(timeline.property("torch_version")),
      .capacity = was_limited ? room(trace, card.total, card.overhead) : std::nullopt,
      .total = card.total.value_or(0),
      .settings = timeline.property("allocator_settings")};
  if (!options.capacity) {
    options.capacity = room(trace, trace.room_at_failure, 0);
  }
  Calibration best{options};
  Bytes closest = trace.peak_reserved / kTolerance + 1;
  for (const allocator::Release release : {options.torch, kTiesByAddress, kTiesByAge}) {
    if (closest == 0 || !trace.whole) {
      break;
    }
    options.torch = release;
    const Outcome outcome = replay(trace, {}, options);
    const auto [low, high] = std::minmax(outcome.totals.peak_reserved, trace.peak_reserved);
    if (outcome.out_of_memory == trace.cut_short && high - low < closest) {
      closest = high - low;
      best = {options, true};
    }
  }
  return best;
}

Trials::Trials(const Trace& trace, const Calibration& calibration, const Question& question)
    : trace_(trace),
      question_(question),
      options_(calibration.options),
      faithful_(calibration.faithful),
      replay_grows_(question.leaks &&
                    find_growth(replay(trace, {}, without_limit(options_)).steps)),
      unchanged_(run({}, options_.settings)) {}

Figures Trials::run(const Edits& edits, const std::string& settings) const {
  return run(edits, settings, faithful_ ? question_ : Question{});
}

std::optional<Figures> Trials::run_without_growth(const Edits& edits) const {
  if (!faithful_ || find_growth(replay(trace_, edits, without_limit(options_)).steps)) {
    return std::nullopt;
  }
  Question level = question_;
  level.leaks = level.outgrows = false;
  level.projected = level.projected_if_copied = 0;
  return run(edits, options_.settings, level);
}

std::optional<Figures> Trials::run_on(const Card& card, Overhead overhead, Bytes margin) const {
  Question other = question_;
  other.capacity = card.total;
  other.overhead = overhead.high + margin + question_.communication;
  if (*room(trace_, other.capacity, other.overhead) <
      unchanged_.allocated - unchanged_.allocated / kTolerance) {
    return std::nullopt;
  }
  if (run({}, options_.settings, other).verdict != Verdict::fits) {
    return std::nullopt;
  }
  other.overhead =
      card.overhead_known ? std::optional(overhead.likely + question_.communication) : std::nullopt;
  return run({}, options_.settings, other);
}

Figures Trials::run(const Edits& edits, const std::string& settings, const Question& device) const {
  allocator::Options options = options_;
  options.settings = settings;
  options.total = device.capacity.value_or(options.total);
  const std::optional<Bytes> available = room(trace_, device.capacity, device.overhead);
  options.capacity = available;
  Outcome outcome = replay(trace_, edits, options);
  // A Mac lets a job past its working set, and swaps.
  const bool failed =
      outcome.out_of_memory || (available && outcome.totals.peak_reserved > *available);
  if (outcome.out_of_memory && available) {
    outcome = replay(trace_, edits, without_limit(options));
  }
  Figures figures{.allocated = outcome.totals.peak_allocated};
  if (!faithful_) {
    return figures;
  }
  figures.reserved = outcome.totals.peak_reserved;
  if (device.reserve_ratio) {
    LimitSearch search = LimitSearch::around(outcome);
    // A whole search for each change would take too long. Under the job's own settings, the cache
    // is taken to keep its share unless a replay fails with that.
    if (!device.whole) {
      search.least = search.start = figures.allocated;  // The figure is a lower bound.
    } else if (settings == options_.settings) {
      const auto usual = static_cast<Bytes>(
          std::llround(*device.reserve_ratio * static_cast<double>(figures.allocated)));
      search.least = search.start = std::max(search.least, usual);
    }
    search.least = std::max(search.least, failed ? available.value_or(0) : 0);
    figures.reserved = least_reserve(trace_, edits, options, search);
  }
  if (device.overhead) {
    figures.total = *figures.reserved + trace_.outside + device.projected + *device.overhead;
  }
  if (!failed && device.leaks && replay_grows_ && !find_growth(outcome.steps)) {
    figures.stops_growth = true;
  } else if (!failed && device.outgrows) {
    figures.verdict = Verdict::grows;
  } else if (failed || (available && figures.allocated + device.projected > *available)) {
    figures.verdict = Verdict::oom;
  } else if (available && device.whole && !trace_.cut_short &&
             (!device.reserve_ratio || outcome.least_room <= *available) &&
             *figures.reserved + device.projected_if_copied <= *available) {
    figures.verdict = Verdict::fits;
  }
  return figures;
}

}  // namespace memfit::advice
