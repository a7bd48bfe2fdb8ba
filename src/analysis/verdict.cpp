#include "analysis/verdict.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "analysis/device_reports.hpp"
#include "analysis/growth.hpp"
#include "catalogue/kernels.hpp"

namespace memfit {
namespace {

constexpr std::uint64_t kNever = std::numeric_limits<std::uint64_t>::max();

// Ranks run the same lines, so a count is that of the rank that has most.
std::vector<AssumptionReport> describe_assumptions(const Job& job) {
  using Counts = std::map<std::pair<std::string, std::optional<Location>>, std::uint64_t>;
  Counts most;
  for (const Ending& rank : job.ranks) {
    Counts counts;
    for (const auto& [what, count] : rank.timeline.assumptions) {
      counts[{what.first, rank.timeline.stacks.locate(what.second)}] += count;
    }
    for (const auto& [what, count] : counts) {
      most[what] = std::max(most[what], count);
    }
  }
  std::vector<AssumptionReport> assumptions;
  assumptions.reserve(most.size());
  for (const auto& [what, count] : most) {
    assumptions.push_back({what.first, what.second, count});
  }
  return assumptions;
}

const DeviceReport& fullest(const Report& report) {
  return report.devices.at(group_devices(report.devices).at(0).front());
}

std::vector<CardFit> cards_for(const DeviceReport& device, const Timeline& process,
                               const Catalogue& catalogue) {
  const std::string architectures = process.property("torch_architectures");
  std::vector<CardFit> cards;
  for (const Card& card : catalogue.cards()) {
    if (device.card.kind == DeviceKind::cuda && device.need() + card.overhead.low <= card.total &&
        (architectures.empty() || kernels_for(card.capability, architectures))) {
      cards.push_back({card.id, card.total, card.total - card.overhead.low - device.need(),
                       device.need() + card.overhead.high > card.total});
    }
  }
  return cards;
}

std::optional<Bytes> available_on(const record::Device& card) {
  if (!card.total) {
    return std::nullopt;
  }
  return *card.total - std::min(*card.total, card.overhead_low.value_or(0));
}

OomReport describe_failure(const Ending& ending) {
  const Timeline& job = ending.timeline;
  const FailedRequest& failed = job.failed_requests.front();
  const record::Device& card = job.devices.at(failed.request.device).card;
  const Bytes live = failed.allocated + (failed.taken - failed.reserved);
  // With no capacity on record, the process could have had what it held and what was free.
  const Bytes room =
      available_on(card).value_or(failed.taken + number(job.property("free_at_oom")).value_or(0));
  const bool would_fit =
      failed.request.requested <= room && live + failed.request.requested <= room;
  return {.rank = ending.rank,
          .device = card.kind == DeviceKind::cpu ? 0 : card.index,
          .step = job.step_at(failed.event.position),
          .stage = failed.event.stage,
          .location = job.stacks.locate(failed.event.stack),
          .requested = failed.request.requested,
          .allocated = failed.allocated,
          .reserved = failed.reserved,
          .fragmentation = would_fit && failed.request.refused_by_driver,
          .own_limit = would_fit && !failed.request.refused_by_driver,
          .caught = ending.stopped_by != StoppedBy::oom || job.failed_requests.size() > 1};
}

void name_smallest_card(Report& report) {
  const auto roomy = std::ranges::find(report.cards, false, &CardFit::tight);
  if (!report.cards.empty()) {
    report.oom->smallest_card = (roomy != report.cards.end() ? *roomy : report.cards.front()).id;
  }
}

// The figures of the run without a limit replace those of the run that was cut off.
void add_need(Report& report, const Job& unlimited, const Catalogue& catalogue) {
  if (unlimited.leading().problem || unlimited.leading().ran_out()) {
    return;
  }
  report.devices = describe_devices(unlimited, Figures::whole);
  const auto same_rank = std::ranges::find(unlimited.ranks, report.rank, &Ending::rank);
  if (same_rank != unlimited.ranks.end()) {
    report.unlimited_recording = same_rank->timeline.path;
  }
  for (DeviceReport& device : report.devices) {
    device.card.limited = true;
    report.oom->needed = std::max(report.oom->needed, device.total());
  }
  report.cards = cards_for(fullest(report), unlimited.leading().timeline, catalogue);
  name_smallest_card(report);
}

void add_lagging_reserve(Report& report, const Job& lagging) {
  if (lagging.leading().problem) {
    return;
  }
  for (DeviceReport& device : report.devices) {
    const auto rank = std::ranges::find(lagging.ranks, device.rank, &Ending::rank);
    if (rank != lagging.ranks.end() && rank->timeline.devices.contains(device.card.index)) {
      device.reserved_lagging = rank->timeline.devices.at(device.card.index).peak_reserved;
    }
  }
}

// No request failed, and yet the job may not fit: where no card was chosen, where ranks share a
// card, and where a recording is held against another card than its own.
void judge_by_totals(Report& report) {
  const DeviceReport& device = fullest(report);
  const bool never_refused = device.other_ranks > 0 || report.properties.contains("judged_on");
  const bool too_large =
      device.card.limited
          ? never_refused && device.capacity() && device.total() > device.capacity()
          : report.cards.empty() && device.card.kind == DeviceKind::cuda && !is_real(report.engine);
  if (too_large) {
    report.verdict = Verdict::oom;
    report.oom = OomReport{.rank = device.rank,
                           .device = device.card.index,
                           .step = device.usage->step,
                           .stage = device.usage->stage,
                           .location = device.usage->location,
                           .allocated = device.usage->allocated,
                           .reserved = device.usage->reserved,
                           .needed = device.total()};
    name_smallest_card(report);
  }
}

// `cards` are those that would hold the job if it did not grow.
void add_growth(Report& report, const Ending& rank, const DeviceTimeline& device,
                const std::vector<CardFit>& cards) {
  const std::optional<Growth> growth = find_growth(rank.timeline, device);
  // A few bytes a step have no part in an out-of-memory error.
  if (!growth || (report.oom && growth->allocated_per_step * static_cast<double>(report.steps) <
                                    static_cast<double>(device.peak_taken) / 100)) {
    return;
  }
  const auto room_on = [&](const CardFit& card) {
    return fullest(report).usage->taken + card.headroom;
  };
  const std::optional<Bytes> available =
      device.card.limited || cards.empty() || is_real(report.engine) ? available_on(device.card)
                                                                     : room_on(cards.back());
  const std::optional<std::uint64_t> step = report.oom ? report.oom->step
                                            : available
                                                ? std::optional(growth->step_beyond(*available))
                                                : std::nullopt;
  if (!report.growth || step.value_or(kNever) < report.growth->oom_at_step.value_or(kNever)) {
    report.growth = {static_cast<Bytes>(std::ceil(growth->allocated_per_step)), step,
                     growth->location, rank.rank};
  }
  // A job that reached its own end has done all the growing it will do.
  if (report.stopped_by != StoppedBy::end && !report.oom) {
    std::erase_if(report.cards, [&](const CardFit& card) {
      return growth->step_beyond(room_on(card)) <= kGrowthHorizon;
    });
    if (report.verdict == Verdict::fits && step.value_or(kNever) <= kGrowthHorizon) {
      report.verdict = Verdict::grows;
    }
  }
}

void add_growth(Report& report, const Job& job) {
  const std::vector<CardFit> cards = report.cards;
  for (const Ending& rank : job.ranks) {
    for (const auto& [index, device] : rank.timeline.devices) {
      add_growth(report, rank, device, cards);
    }
  }
  for (const Ending& rank : job.ranks) {
    if (const auto& overflow = rank.timeline.overflow; overflow && !report.oom) {
      report.verdict = Verdict::grows;
      report.growth = {overflow->per_step, overflow->step,
                       rank.timeline.stacks.locate(overflow->stack), rank.rank};
      report.cards.clear();
    }
  }
}

Report describe_job(const Job& job) {
  const Ending& lead = job.leading();
  const Timeline& process = lead.timeline;
  const auto on_any_rank = [&](bool Timeline::* seen) {
    return std::ranges::any_of(job.ranks, [&](const Ending& rank) { return rank.timeline.*seen; });
  };
  const auto seen = static_cast<std::uint32_t>(job.ranks.size());
  const auto stated =
      static_cast<std::uint32_t>(number(process.property("world_size")).value_or(1));
  return {.engine = engine_of(process),
          .recording = process.path.empty() ? std::nullopt : std::optional(process.path),
          .properties = process.properties,
          .steps = process.steps(),
          .steps_skipped = process.steps_skipped(),
          .step_kind = process.step_kind,
          .stopped_by = lead.stopped_by,
          .stopped_at = process.stop ? process.stacks.locate(process.stop->stack) : std::nullopt,
          .backward_seen = on_any_rank(&Timeline::backward_seen),
          .evaluation_seen = on_any_rank(&Timeline::evaluation_seen),
          .rank = lead.rank,
          .world_size = std::max(stated, seen),
          .ranks_seen = seen,
          .assumptions = describe_assumptions(job)};
}

}  // namespace

Report judge(const Run& run, const std::optional<Run>& second, const Catalogue& catalogue) {
  const Job job = find_job(run);
  const Ending& lead = job.leading();
  Report report = describe_job(job);
  if (lead.ran_out()) {
    report.verdict = Verdict::oom;
    report.oom = describe_failure(lead);
    report.devices =
        describe_devices(job, is_real(report.engine) ? Figures::whole : Figures::lower_bounds);
    if (second) {
      add_need(report, find_job(*second), catalogue);
    }
    add_growth(report, job);
  } else if (lead.problem) {
    report.problem = lead.problem;
    // What a real job held before it failed is a fact, and often the clue.
    const bool is_fact = lead.followed && is_real(report.engine);
    const bool worth_showing =
        is_fact || lead.stopped_by == StoppedBy::limit || lead.problem->kind == "cut_short";
    report.devices = describe_devices(job, worth_showing ? Figures::lower_bounds : Figures::none);
    if (is_fact) {
      add_growth(report, job);
    }
  } else {
    report.verdict = Verdict::fits;
    report.devices = describe_devices(job, Figures::whole);
    report.cards = cards_for(fullest(report), lead.timeline, catalogue);
    judge_by_totals(report);
    if (second) {
      add_lagging_reserve(report, find_job(*second));
    }
    add_growth(report, job);
  }
  report.groups = group_devices(report.devices);
  return report;
}

}  // namespace memfit
