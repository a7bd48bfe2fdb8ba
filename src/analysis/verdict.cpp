#include "analysis/verdict.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "analysis/ending.hpp"
#include "analysis/growth.hpp"
#include "catalogue/kernels.hpp"

namespace memfit {
namespace {

constexpr std::uint64_t kNever = std::numeric_limits<std::uint64_t>::max();

template <typename Enum, typename Names>
std::optional<Enum> named(const Names& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt
                              : std::optional(static_cast<Enum>(found - names.begin()));
}

Engine engine_of(const Timeline& job) {
  return named<Engine>(kEngineNames, job.property("engine")).value_or(Engine::virtual_gpu);
}

bool is_real(Engine engine) { return engine == Engine::measured || engine == Engine::snapshot; }

Basis basis_of(const Timeline& job) {
  return named<Basis>(kBasisNames, job.property("basis"))
      .value_or(is_real(engine_of(job)) ? Basis::measured : Basis::predicted);
}

std::vector<DeviceReport> describe_devices(const Timeline& job, bool with_usage, bool lower_bound) {
  std::vector<DeviceReport> devices;
  for (const auto& [index, device] : job.devices) {
    const bool failed_here =
        std::ranges::any_of(job.failed_requests, [&device = device](const auto& failed) {
          return failed.request.device == device.card.index;
        });
    if (device.peak_taken > 0 || failed_here) {
      devices.push_back({.card = device.card,
                         .usage = with_usage ? std::optional(usage_of(job, device)) : std::nullopt,
                         .basis = lower_bound ? Basis::lower_bound : basis_of(job)});
    }
  }
  return devices;
}

std::vector<AssumptionReport> describe_assumptions(const Timeline& job) {
  std::map<std::pair<std::string, std::optional<Location>>, std::uint64_t> counts;
  for (const auto& [what, count] : job.assumptions) {
    counts[{what.first, job.stacks.locate(what.second)}] += count;
  }
  std::vector<AssumptionReport> assumptions;
  assumptions.reserve(counts.size());
  for (const auto& [what, count] : counts) {
    assumptions.push_back({what.first, what.second, count});
  }
  return assumptions;
}

const DeviceTimeline& fullest(const Timeline& job) {
  return std::ranges::max_element(job.devices, {},
                                  [](const auto& entry) { return entry.second.peak_taken; })
      ->second;
}

std::vector<CardFit> cards_for(const Timeline& job, const Catalogue& catalogue) {
  const Bytes taken = fullest(job).peak_taken;
  const std::string architectures = job.property("torch_architectures");
  std::vector<CardFit> cards;
  for (const Card& card : catalogue.cards()) {
    if (fullest(job).card.kind == DeviceKind::cuda && taken + card.overhead.low <= card.total &&
        (architectures.empty() || kernels_for(card.capability, architectures))) {
      cards.push_back({card.id, card.total, card.total - card.overhead.low - taken,
                       taken + card.overhead.high > card.total});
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
  // With no capacity on record, what the process held when it failed is all that it could have.
  const Bytes room = available_on(card).value_or(failed.taken);
  const bool would_fit =
      failed.request.requested <= room && live + failed.request.requested <= room;
  return {.device = card.index,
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

// The figures of the run without a limit replace those of the run that was cut off.
void add_need(Report& report, const Run& unlimited, const Catalogue& catalogue) {
  const Ending ending = find_ending(unlimited);
  const Timeline& job = ending.timeline;
  if (ending.problem || !job.failed_requests.empty()) {
    return;
  }
  report.devices = describe_devices(job, true, false);
  for (DeviceReport& device : report.devices) {
    device.card.limited = true;
    report.oom->needed = std::max(report.oom->needed, device.total());
  }
  report.cards = cards_for(job, catalogue);
  const auto roomy = std::ranges::find(report.cards, false, &CardFit::tight);
  if (!report.cards.empty()) {
    report.oom->smallest_card = (roomy != report.cards.end() ? *roomy : report.cards.front()).id;
  }
}

void add_lagging_reserve(Report& report, const Run& lagging) {
  const Ending ending = find_ending(lagging);
  for (DeviceReport& device : report.devices) {
    const auto same = ending.timeline.devices.find(device.card.index);
    if (!ending.problem && same != ending.timeline.devices.end()) {
      device.reserved_lagging = same->second.peak_reserved;
    }
  }
}

// With no card chosen, the job has all of the catalogue to fit on.
void judge_against_catalogue(Report& report) {
  const DeviceReport& device = *std::ranges::max_element(report.devices, {}, &DeviceReport::total);
  if (!device.card.limited && report.cards.empty() && device.card.kind == DeviceKind::cuda &&
      !is_real(report.engine)) {
    report.verdict = Verdict::oom;
    report.oom = OomReport{.device = device.card.index,
                           .step = device.usage->step,
                           .stage = device.usage->stage,
                           .location = device.usage->location,
                           .allocated = device.usage->allocated,
                           .reserved = device.usage->reserved,
                           .needed = device.total()};
  }
}

void add_growth(Report& report, const Timeline& job) {
  const std::vector<CardFit> cards = report.cards;
  const Bytes taken = fullest(job).peak_taken;
  for (const auto& [index, device] : job.devices) {
    const std::optional<Growth> growth = find_growth(job, device);
    // A few bytes a step have no part in an out-of-memory error.
    if (!growth || (report.oom && growth->allocated_per_step * static_cast<double>(report.steps) <
                                      static_cast<double>(device.peak_taken) / 100)) {
      continue;
    }
    const std::optional<Bytes> available =
        device.card.limited || cards.empty() || is_real(report.engine)
            ? available_on(device.card)
            : taken + cards.back().headroom;
    const std::optional<std::uint64_t> step = report.oom ? report.oom->step
                                              : available
                                                  ? std::optional(growth->step_beyond(*available))
                                                  : std::nullopt;
    if (!report.growth || step.value_or(kNever) < report.growth->oom_at_step.value_or(kNever)) {
      report.growth = {static_cast<Bytes>(std::ceil(growth->allocated_per_step)), step,
                       growth->location};
    }
    // A job that reached its own end has done all the growing it will do.
    if (report.stopped_by != StoppedBy::end && !report.oom) {
      std::erase_if(report.cards, [&](const CardFit& card) {
        return growth->step_beyond(taken + card.headroom) <= kGrowthHorizon;
      });
      if (report.verdict == Verdict::fits && step.value_or(kNever) <= kGrowthHorizon) {
        report.verdict = Verdict::grows;
      }
    }
  }
}

}  // namespace

Report judge(const Run& run, const std::optional<Run>& second, const Catalogue& catalogue) {
  const Ending ending = find_ending(run);
  const Timeline& job = ending.timeline;
  Report report{.engine = engine_of(job),
                .recording = job.path.empty() ? std::nullopt : std::optional(job.path),
                .properties = job.properties,
                .steps = job.step_ends.size(),
                .step_kind = job.step_kind,
                .stopped_by = ending.stopped_by,
                .stopped_at = job.stop ? job.stacks.locate(job.stop->stack) : std::nullopt,
                .backward_seen = job.backward_seen,
                .evaluation_seen = job.evaluation_seen,
                .assumptions = describe_assumptions(job)};
  if (ending.followed && !job.failed_requests.empty()) {
    report.verdict = Verdict::oom;
    report.oom = describe_failure(ending);
    report.devices = describe_devices(job, true, !is_real(report.engine));
    if (second) {
      add_need(report, *second, catalogue);
    }
    add_growth(report, job);
  } else if (ending.problem) {
    report.problem = ending.problem;
    // What a real job held before it failed is a fact, and often the clue.
    const bool worth_showing =
        ending.stopped_by == StoppedBy::limit || (ending.followed && is_real(report.engine));
    report.devices = describe_devices(job, worth_showing, true);
    if (worth_showing && is_real(report.engine) && job.used_device()) {
      add_growth(report, job);
    }
  } else {
    report.verdict = Verdict::fits;
    report.devices = describe_devices(job, true, false);
    report.cards = cards_for(job, catalogue);
    judge_against_catalogue(report);
    if (second) {
      add_lagging_reserve(report, *second);
    }
    add_growth(report, job);
  }
  return report;
}

}  // namespace memfit
