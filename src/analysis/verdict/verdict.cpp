#include "analysis/verdict/verdict.hpp"

#include <algorithm>

#include "analysis/verdict/card_fits.hpp"
#include "analysis/verdict/device_reports.hpp"
#include "analysis/verdict/growth_verdict.hpp"
#include "analysis/verdict/host_verdict.hpp"
#include "analysis/verdict/out_of_memory.hpp"
#include "analysis/verdict/pressure.hpp"
#include "analysis/verdict/serving.hpp"
#include "analysis/verdict/sharing.hpp"

namespace memfit {
namespace {

// Ranks run the same lines, so a count is that of the rank that has most.
std::vector<AssumptionReport> describe_assumptions(const Job& job) {
  using Counts = std::map<std::pair<std::string, std::optional<Location>>, std::uint64_t>;
  Counts most;
  for (const RankOutcome& rank : job.ranks) {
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
    const std::size_t space = what.first.find(' ');
    assumptions.push_back({what.first.substr(0, space), what.second, count});
    if (space != std::string::npos) {
      assumptions.back().detail = what.first.substr(space + 1);
    }
  }
  return assumptions;
}

void add_lagging_reserve(Report& report, const Job& lagging) {
  if (lagging.leading().problem) {
    return;
  }
  for (DeviceReport& device : report.devices) {
    const RankOutcome* rank = find_process(lagging.ranks, device.rank, device.turn);
    if (rank != nullptr && rank->timeline.devices.contains(device.card.index)) {
      device.reserved_lagging = rank->timeline.devices.at(device.card.index).peak_reserved;
    }
  }
}

// No request failed, and yet the job may not fit: where no card was chosen, where ranks share a
// card, where the host fills a shared pool, and where a recording is held against another card.
void judge_by_totals(Report& report, std::optional<Bytes> most_room) {
  DeviceReport& device = report.devices.at(group_devices(report.devices).at(0).front());
  const bool never_refused =
      device.other_ranks > 0 || device.host > 0 || report.properties.contains("judged_on");
  const Bytes total =
      device.total().value_or(device.host > 0 ? device.segments() + device.host : 0);
  const bool too_large =
      device.card.limited
          ? never_refused && device.capacity() && total > *device.capacity() + device.projected
          : device.segments() - device.other_ranks - device.projected - device.spare_cache >
                    most_room &&
                device.card.kind == DeviceKind::cuda && !is_real(report.engine);
  if (too_large) {
    const bool whole = report.coverage.complete();
    keep_need_above_capacity(device);
    report.verdict = Verdict::oom;
    report.oom = OomReport{.rank = device.rank,
                           .device = device.card.index,
                           .step = device.usage->step,
                           .stage = device.usage->stage,
                           .location = device.usage->location,
                           .allocated = device.usage->allocated,
                           .reserved = device.usage->reserved,
                           .on_host = device.host > 0 && total - device.host <= device.capacity(),
                           .needed = whole ? device.needed() : live_need(device),
                           .needed_is_lower_bound = !whole};
  }
}

// Keeps only the cards known to hold the whole job, since a user whose job does not fit will move
// it to one of them.
void keep_sure_cards(Report& report) {
  std::erase_if(report.cards, [](const CardFit& card) { return !card.complete; });
  const auto roomy = std::ranges::find(report.cards, false, &CardFit::tight);
  if (report.oom && !report.cards.empty()) {
    report.oom->smallest_card = (roomy != report.cards.end() ? *roomy : report.cards.front()).id;
  }
}

std::optional<ProcessesReport> describe_processes(const Job& job) {
  if (job.ranks.size() == job.count_ranks()) {
    return std::nullopt;
  }
  return ProcessesReport{job.ranks.size(), most_at_once(job.ranks),
                         job.leading().timeline.property("command")};
}

Report describe_job(const Job& job) {
  const RankOutcome& lead = job.leading();
  const Timeline& process = lead.timeline;
  const auto seen = static_cast<std::uint32_t>(job.count_ranks());
  const auto stated =
      static_cast<std::uint32_t>(number(process.property("world_size")).value_or(1));
  return {.engine = engine_of(process),
          .card = process.properties.contains("judged_on")
                      ? std::optional(process.property("judged_on"))
                      : std::nullopt,
          .properties = process.properties,
          .steps = process.steps(),
          .coverage = coverage_of(job),
          .several_cards = job.uses_several_cards(),
          .sizes_by_memory = job.sizes_by_memory(),
          .rank = lead.rank,
          .turn = lead.turn,
          .world_size = std::max(stated, seen),
          .ranks_seen = seen,
          .processes = describe_processes(job),
          .host = describe_host(job),
          .assumptions = describe_assumptions(job)};
}

void judge_failure(Report& report, const Job& job, const Reruns& reruns,
                   const Catalogue& catalogue) {
  report.verdict = Verdict::oom;
  report.oom = describe_failure(job.leading());
  report.devices =
      describe_devices(job, is_real(report.engine) ? Figures::whole : Figures::lower_bounds);
  if (reruns.second && add_need(report, *reruns.second) && !report.sizes_by_memory) {
    add_cards(report, CardFits(*reruns.second, report.devices, catalogue), reruns.other, catalogue);
    // Whatever the run without a limit took, the job has been seen to fail on its own card.
    const Card* own = catalogue.match(fullest(report.devices).card.name);
    std::erase_if(report.cards, [&](const CardFit& card) {
      return own != nullptr && card.id == own->id &&
             card.capacity <= fullest(report.devices).capacity();
    });
  }
  judge_growth(report, job, std::nullopt);
}

// What a job held before it failed or was ended is a lower bound, and often the clue.
void judge_problem(Report& report, const Job& job) {
  constexpr std::array kLeavesFigures = {"cut_short", "exception", "exit", "swallowed_error"};
  const RankOutcome& lead = job.leading();
  report.problem = lead.problem;
  const bool is_fact = lead.followed && is_real(report.engine);
  const bool worth_showing = is_fact || lead.stopped_by == StoppedBy::limit ||
                             std::ranges::count(kLeavesFigures, lead.problem->kind) > 0;
  report.devices = describe_devices(job, worth_showing ? Figures::lower_bounds : Figures::none);
  if (is_fact || lead.stopped_by == StoppedBy::limit) {
    judge_growth(report, job, std::nullopt);
  }
}

void judge_fit(Report& report, const Job& job, const Reruns& reruns, const Catalogue& catalogue) {
  report.verdict = Verdict::fits;
  report.devices = describe_devices(job, Figures::whole);
  const CardFits fits(job, report.devices, catalogue);
  add_cards(report, fits, reruns.other, catalogue);
  judge_by_totals(report, fits.most_room());
  if (reruns.second && report.verdict == Verdict::fits) {
    add_lagging_reserve(report, *reruns.second);
  }
  judge_growth(report, job, fits.most_room());
  // With no card chosen, only the margin for other kernels can leave a fit without a card.
  const DeviceReport& device = fullest(report.devices);
  const bool only_just = !device.card.limited && fits.most_room() && report.cards.empty() &&
                         !report.sizes_by_memory && !is_real(report.engine);
  report.tight = report.verdict == Verdict::fits &&
                 (only_just || std::ranges::any_of(report.devices, &DeviceReport::tight));
}

bool may_come_from_skipping(const Report& report) {
  constexpr std::array kOfTheJob = {"exception", "exit", "swallowed_error", "hang", "mismatch"};
  const Coverage& coverage = report.coverage;
  if (report.oom) {  // Sizes in another order cut the cache up differently.
    return report.oom->fragmentation && coverage.reserve_is_lower_bound;
  }
  const bool failed = report.problem
                          ? std::ranges::count(kOfTheJob, report.problem->kind) > 0
                          : coverage.shortfalls.contains(Shortfall::caught_error) ||
                                std::ranges::count(coverage.unreached, Unreached::abandoned,
                                                   &UnreachedReport::reason) > 0;
  return failed && (coverage.iterations_skipped > 0 || report.properties.contains("fetched_early"));
}

}  // namespace

Report judge(const Job& job, const Reruns& reruns, const Catalogue& catalogue) {
  Report report = describe_job(job);
  if (job.leading().ran_out()) {
    judge_failure(report, job, reruns, catalogue);
  } else if (job.leading().problem) {
    judge_problem(report, job);
  } else {
    judge_fit(report, job, reruns, catalogue);
  }
  if (job.server) {
    judge_server(report, job);
  }
  if (report.verdict != Verdict::fits) {
    keep_sure_cards(report);
  }
  report.coverage.skipping_suspected = may_come_from_skipping(report);
  report.groups = group_devices(report.devices);
  return report;
}

}  // namespace memfit
