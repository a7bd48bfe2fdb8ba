#include "analysis/analysis.hpp"

#include <algorithm>

#include "analysis/advice/cures.hpp"
#include "analysis/advice/question.hpp"
#include "analysis/verdict/device_reports.hpp"
#include "analysis/verdict/host_verdict.hpp"
#include "analysis/verdict/missing_package.hpp"
#include "models/cards/kernels.hpp"
#include "recording/assumptions.hpp"

namespace memfit {
namespace {

// The order of reruns. The one without a limit comes first, as it may show that live memory caused
// the failure and not the skipping of iterations. It is repeated after a run in full.
constexpr std::array kReruns = {Rerun::Reason::without_limit, Rerun::Reason::in_full,
                                Rerun::Reason::without_limit, Rerun::Reason::lagging_events,
                                Rerun::Reason::other_kernels};

// How long all the iterations would take, at the pace of those that ran.
double seconds_in_full(const Coverage& coverage, double stepping_seconds) {
  const auto ran = static_cast<double>(std::max<std::uint64_t>(coverage.steps_run, 1));
  return stepping_seconds * (1 + static_cast<double>(coverage.iterations_skipped) / ran);
}

// A job that is too large for an old card may be small on any newer one.
bool wants_other_kernels(const Report& report, const Question& question) {
  if (report.verdict == Verdict::oom) {
    return question.lists_cards || !is_ampere_or_later(question.card.capability);
  }
  return question.lists_cards && !report.coverage.shortfalls.contains(Shortfall::time_budget);
}

bool only_skipping_is_in_doubt(const Report& report, const Job& job) {
  return job.cache_may_decide && report.verdict == Verdict::fits &&
         report.coverage.shortfalls == std::set{Shortfall::doubt};
}

bool lacks_host_ram(const Report& report) {
  return report.host && report.host->basis != Basis::measured && report.host->capacity &&
         report.host->node > report.host->capacity;
}

}  // namespace

Analysis::Analysis(const Run& run, const Catalogue& catalogue)
    : catalogue_(catalogue), job_(find_job(run)), stepping_seconds_(run.stepping_seconds) {}

Analysis Analysis::of_prediction(const Run& run, Question question, const Catalogue& catalogue) {
  Analysis analysis(run, catalogue);
  analysis.advises_ = question.thorough;
  analysis.question_ = std::move(question);
  analysis.judge_runs();
  return analysis;
}

Analysis Analysis::of_measurement(const Run& run, const Catalogue& catalogue) {
  Analysis analysis(run, catalogue);
  analysis.judge_runs();
  analysis.report_.engine = Engine::measured;  // Even if nothing was recorded.
  return analysis;
}

void Analysis::judge_runs() {
  report_ = judge(job_, reruns_, catalogue_);
  if (!question_) {
    return;
  }
  report_.card = question_->limited ? std::optional(question_->card.id) : std::nullopt;
  report_.shares_host_memory = question_->card.integrated;
  report_.coverage.budget_seconds = question_->budget_seconds;
  report_.coverage.skipping_failed = skipping_failed_;
  if (question_->host_ram) {
    judge_host(report_, *question_->host_ram);
  }
  if (question_->why_traced) {
    report_.assumptions.push_back({Assumed("not_sent"), std::nullopt, 1, question_->why_traced});
  }
}

std::optional<Rerun> Analysis::next_run() {
  wanted_.reset();
  // Before any other rerun, as often as the job gets further and fails for another package.
  if (question_ && next_reason_ == 0) {
    wanted_ = rerun_for(Rerun::Reason::with_stand_in);
    if (wanted_) {
      tried_stand_ins_.insert(wanted_->stand_ins.back());
    }
  }
  while (question_ && !wanted_ && next_reason_ < kReruns.size()) {
    wanted_ = rerun_for(kReruns[next_reason_++]);
  }
  return wanted_;
}

std::optional<Rerun> Analysis::rerun_for(Rerun::Reason reason) const {
  const Question& asked = *question_;
  Rerun rerun{reason, asked.card, false, skipping_failed_};
  rerun.stand_ins = stand_ins_;
  bool is_wanted = asked.thorough && !report_.serving;  // An engine fills whatever card it gets.
  switch (reason) {
    case Rerun::Reason::with_stand_in: {
      const std::optional<std::string> package = missing_package(report_, tried_stand_ins_);
      is_wanted = package.has_value();
      rerun.limited = asked.limited;
      rerun.stand_ins.push_back(package.value_or(""));
      break;
    }
    case Rerun::Reason::in_full:
      rerun.limited = asked.limited;
      rerun.every_step = true;
      is_wanted =
          (report_.coverage.skipping_suspected || only_skipping_is_in_doubt(report_, job_)) &&
          (!asked.budget_seconds ||
           seconds_in_full(report_.coverage, stepping_seconds_) <= *asked.budget_seconds);
      break;
    case Rerun::Reason::without_limit:
      is_wanted = is_wanted && report_.oom &&
                  (job_.leading().ran_out() || !lacks_host_ram(report_)) && asked.limited &&
                  !reruns_.second;
      rerun.step = report_.oom ? report_.oom->step : 0;
      break;
    case Rerun::Reason::lagging_events:
      rerun.limited = asked.limited;
      is_wanted = is_wanted && report_.verdict == Verdict::fits &&
                  report_.properties.contains("several_streams");
      if (report_.coverage.stopped_by != StoppedBy::end) {
        rerun.step = report_.steps;
      }
      break;
    case Rerun::Reason::other_kernels:
      is_wanted = is_wanted && report_.card_to_try && wants_other_kernels(report_, asked);
      rerun.card = is_wanted ? catalogue_.find(*report_.card_to_try) : asked.card;
      break;
  }
  return is_wanted ? std::optional(rerun) : std::nullopt;
}

void Analysis::add(const Run& run) {
  Job job = find_job(run);
  const Rerun::Reason reason = wanted_.value().reason;
  ++runs_added_;
  if (reason == Rerun::Reason::with_stand_in) {
    if (!fail_alike(report_, judge(job, {}, catalogue_))) {
      stand_ins_ = wanted_.value().stand_ins;
      lead_with(std::move(job), run);
    }
  } else if (reason != Rerun::Reason::in_full) {
    (reason == Rerun::Reason::other_kernels ? reruns_.other : reruns_.second) = std::move(job);
  } else if (job.leading().stopped_by != StoppedBy::limit) {
    lead_with(std::move(job), run);
    skipping_failed_ = true;
  }
  judge_runs();
}

void Analysis::lead_with(Job job, const Run& run) {
  job_ = std::move(job);
  reruns_ = {};
  stepping_seconds_ = run.stepping_seconds;
  leading_run_ = runs_added_;
}

const Report& Analysis::report() {
  if (!is_finished_ && timeline() != nullptr) {
    add_accounts();
    name_keeper_of_growth();
    add_advice();
  }
  is_finished_ = true;
  question_.reset();
  return report_;
}

const Timeline* Analysis::timeline() const {
  return job_.ranks.empty() || job_.leading().timeline.path.empty() ? nullptr
                                                                    : &job_.leading().timeline;
}

const Timeline& Analysis::furthest() const {
  if (!report_.is_from_unlimited_run) {
    return job_.leading().timeline;
  }
  return find_process(reruns_.second->ranks, report_.rank, report_.turn)->timeline;
}

void Analysis::add_accounts() {
  for (std::size_t place = 0; place < report_.devices.size(); ++place) {
    const DeviceReport& device = report_.devices[place];
    // A device may be missing from this run, if only the run without a limit came to use it.
    const auto recorded = timeline()->devices.find(device.card.index);
    if (device.rank == report_.rank && device.turn == report_.turn && device.usage &&
        recorded != timeline()->devices.end()) {
      const Surroundings around{device.card.overhead, device.other_ranks,
                                recorded->second.host_share()};
      report_.accounts.emplace(place, account_of(*timeline(), recorded->second, around));
    }
  }
}

void Analysis::name_keeper_of_growth() {
  for (const RankOutcome& rank : job_.ranks) {
    for (const auto& [index, device] : rank.timeline.devices) {
      if (report_.growth && report_.growth->rank == rank.rank && !report_.growth->keeper) {
        report_.growth->keeper = keeper_of_line(rank.timeline, index, report_.growth->location);
      }
    }
  }
}

std::vector<advice::Advice> Analysis::advice_for(const DeviceReport& device) const {
  return advice::advise(furthest(), advice::question_for(report_, device, catalogue_), catalogue_);
}

void Analysis::add_advice() {
  const DeviceReport* device = report_.serving ? nullptr : advice::device_to_advise_on(report_);
  if (!advises_ || device == nullptr || lacks_host_ram(report_)) {
    return;
  }
  report_.advice = advice_for(*device);
  advice::add_cures(report_, job_);
  for (advice::Advice& entry : report_.advice) {
    if (entry.change.kind == advice::Kind::free && entry.after.stops_growth && report_.growth &&
        report_.growth->keeper) {
      entry.change.detail = report_.growth->keeper->name;
    }
    // Advice replays the job under a card's limit, where it may do without some of its cache.
    if (report_.oom && entry.change.card && entry.after.verdict == Verdict::fits) {
      std::optional<std::string>& smallest = report_.oom->smallest_card;
      if (!smallest ||
          catalogue_.find(*entry.change.card).total < catalogue_.find(*smallest).total) {
        smallest = entry.change.card;
      }
    }
  }
}

std::optional<Bytes> Analysis::need_of_a_rank() const {
  const bool is_whole = report_.verdict != Verdict::unknown &&
                        report_.devices.front().basis != Basis::lower_bound &&
                        (report_.oom || report_.coverage.complete());
  return is_whole ? std::optional(report_.devices.front().need()) : std::nullopt;
}

std::vector<CardCount> Analysis::count_cards(const std::map<std::uint32_t, Bytes>& needs) const {
  const DeviceTimeline& device = furthest().devices.at(report_.devices.front().card.index);
  return memfit::count_cards(needs, Carryover(furthest(), device, true, catalogue_), catalogue_);
}

Comparison compare(const Analysis& before, const Analysis& after) {
  Comparison found{fullest(before.so_far().devices), fullest(after.so_far().devices)};
  const auto recorded = [](const Analysis& side, const DeviceReport& device) {
    return side.timeline() != nullptr && side.timeline()->devices.contains(device.card.index);
  };
  if (recorded(before, found.before) && recorded(after, found.after)) {
    found.lines =
        compare_lines(*before.timeline(), before.timeline()->devices.at(found.before.card.index),
                      *after.timeline(), after.timeline()->devices.at(found.after.card.index));
    found.lines.resize(std::min(found.lines.size(), Comparison::kLines));
  }
  return found;
}

}  // namespace memfit
