#include "analysis/advice/advice.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "analysis/advice/changes.hpp"
#include "analysis/advice/trials.hpp"
#include "analysis/verdict/carryover.hpp"

namespace memfit::advice {
namespace {

constexpr Bytes kWorthwhile = 100;  // A saving must exceed 1/100 of the peak.
// Which tensors follow the batch is inferred, so a batch must leave 1/50 of the card free.
constexpr Bytes kBatchMargin = 50;
constexpr int kStepsToSettle = 3;
constexpr const char* kExpandable = "expandable_segments:True";
constexpr std::array kOtherOptions = {"max_split_size_mb:128", "max_split_size_mb:512",
                                      "roundup_power2_divisions:4"};

std::int64_t difference(Bytes before, Bytes after) {
  return static_cast<std::int64_t>(before - after);
}

class Adviser {
 public:
  Adviser(const Timeline& timeline, const Trace& trace, const Calibration& calibration,
          const Question& question)
      : timeline_(timeline),
        trace_(trace),
        question_(question),
        card_(timeline.devices.at(question.device).card),
        trials_(trace, calibration, question),
        before_(trials_.unchanged()),
        least_(static_cast<std::int64_t>(
            before_.total.value_or(before_.reserved.value_or(before_.allocated)) / kWorthwhile)) {}

  std::vector<Advice> advise(const Catalogue& catalogue) {
    try_settings();
    std::vector<Candidate> candidates = needless_holds(trace_, timeline_);
    std::vector<Candidate> frees = early_frees(trace_, timeline_, question_.device);
    // Those tensors have no variable to delete, and their real cure is already a candidate.
    const std::set<TensorId> needless = freed_by(candidates);
    std::erase_if(frees, [&](const Candidate& free) {
      return free.change.kind == Kind::free &&
             2 * bytes_among(free, needless) > bytes_among(free, freed_by({free}));
    });
    std::ranges::move(optimizer_changes(trace_, timeline_.stacks), std::back_inserter(candidates));
    std::ranges::move(frees, std::back_inserter(candidates));
    if (std::optional<Candidate> bound = checkpointing(trace_)) {
      candidates.push_back(std::move(*bound));
    }
    for (const Candidate& candidate : candidates) {
      Change change = candidate.change;
      Figures after = trials_.run({&candidate.edit}, trials_.settings());
      if (candidate.change.kind <= Kind::traceback && frees_what_piles_up(candidate)) {
        after = trials_.run_without_growth({&candidate.edit}).value_or(after);
      } else if (frees_skipped_growth(candidate)) {
        change.when = When::after_step;
        after.verdict.reset();
        after.stops_growth = true;
      }
      offer(judge(std::move(change), after));
    }
    if (std::optional<Candidate> fused = fused_attention(trace_, timeline_, question_.device)) {
      offer(judge(fused->change, trials_.run({&fused->edit}, trials_.settings())));
    }
    if (failing(before_)) {
      if (std::ranges::none_of(advice_, solves)) {
        try_together(candidates);
      }
      try_batches();
      try_cards(catalogue);
    }
    std::ranges::stable_sort(advice_, {}, rank);
    return std::move(advice_);
  }

 private:
  static bool failing(const Figures& figures) {
    return figures.verdict.value_or(Verdict::fits) != Verdict::fits;
  }

  static bool solves(const Advice& advice) { return advice.fixes || advice.after.stops_growth; }

  static std::set<TensorId> freed_by(const std::vector<Candidate>& candidates) {
    std::set<TensorId> freed;
    for (const Candidate& candidate : candidates) {
      for (const Insertion& free : candidate.edit.inserted) {
        freed.insert(free.tensor);
      }
    }
    return freed;
  }

  [[nodiscard]] Bytes bytes_among(const Candidate& candidate, const std::set<TensorId>& ids) const {
    Bytes size = 0;
    for (const Insertion& free : candidate.edit.inserted) {
      size += ids.contains(free.tensor) ? trace_.tensors[free.tensor].requested : 0;
    }
    return size;
  }

  // Whether the change frees nearly all the results that outlast the next two calls of a model.
  // Skipped iterations would then keep nothing either.
  [[nodiscard]] bool frees_what_piles_up(const Candidate& candidate) const {
    std::vector<Moment> calls;
    for (const Span& span : trace_.spans) {
      if (span.phase == Phase::forward || span.phase == Phase::inference) {
        calls.push_back(span.begin);
      }
    }
    const std::set<TensorId> freed = freed_by({candidate});
    Bytes piled = 0;
    Bytes left = 0;
    for (TensorId id = 0; id < trace_.tensors.size(); ++id) {
      const Tensor& tensor = trace_.tensors[id];
      const auto next = std::ranges::upper_bound(calls, tensor.birth);
      if (next != calls.begin() && calls.end() - next > 1 && tensor.death > next[1] &&
          (tensor.category >= Category::activations && tensor.category != Category::workspace)) {
        piled += tensor.requested;
        left += freed.contains(id) ? 0 : tensor.requested;
      }
    }
    return piled > 0 && left <= piled / 1000;
  }

  // Whether the change frees a leak that continued through skipped iterations. A replay understates
  // such a change, as it frees only the tensors of the iterations that ran.
  [[nodiscard]] bool frees_skipped_growth(const Candidate& candidate) const {
    return failing(before_) && timeline_.iterations_skipped > 0 && question_.growth_line &&
           candidate.change.when > When::before_first_step &&
           std::ranges::any_of(candidate.edit.inserted, [&](const Insertion& freed) {
             return timeline_.stacks.locate(trace_.tensors[freed.tensor].stack) ==
                    question_.growth_line;
           });
  }

  // The sort key of advice. Changes that make the job fit come first, easiest first. The rest are
  // ordered by saving, with upper bounds last.
  static std::tuple<int, Kind, std::int64_t> rank(const Advice& advice) {
    if (solves(advice)) {
      return {0, advice.change.kind, -advice.saving};
    }
    return {advice.change.bound ? 2 : 1, {}, -advice.saving};
  }

  [[nodiscard]] Advice judge(Change change, Figures after) const {
    if (change.bound) {
      // The real change's requests are unknown, so allocated memory stands in as a lower bound on
      // reserved memory.
      const Bytes beside = after.total.value_or(0) - (after.total ? *after.reserved : 0);
      const bool too_large = question_.capacity && after.allocated + beside > *question_.capacity;
      after.verdict = too_large ? std::optional(Verdict::oom) : std::nullopt;
      after.reserved = after.reserved ? std::optional(after.allocated) : std::nullopt;
      after.stops_growth = false;
      after.total = after.total ? std::optional(after.allocated + beside) : std::nullopt;
    }
    const std::int64_t freed = difference(before_.allocated, after.allocated);
    after.stops_growth = after.stops_growth && failing(before_);
    const bool fixes = failing(before_) && !failing(after) && !change.bound && !after.stops_growth;
    return {.change = std::move(change),
            .after = after,
            .saving = after.reserved ? difference(*before_.reserved, *after.reserved) : freed,
            .allocated_saving = freed,
            .fixes = fixes};
  }

  // Whether a change is worth reporting. A saving in allocated memory alone counts, since PyTorch
  // releases its cache when the card fills.
  [[nodiscard]] bool helps(const Advice& advice) const {
    const bool saves =
        advice.allocated_saving > least_ || (advice.saving > least_ && !advice.change.bound);
    const bool breaks = failing(advice.after) && !failing(before_);
    return solves(advice) || (saves && !breaks);
  }

  void offer(Advice advice) {
    if (helps(advice)) {
      advice_.push_back(std::move(advice));
    }
  }

  [[nodiscard]] bool has_settings_to_try() const {
    return (card_.kind == DeviceKind::cuda || card_.kind == DeviceKind::rocm) &&
           !allocator::Settings::parse(trials_.settings()).expandable_segments;
  }

  // Whether expandable segments can be advised. PyTorch lacks them on Windows, which is recognised
  // by the backslashes in file paths.
  [[nodiscard]] bool can_expand() const {
    const record::Stack* frame = timeline_.stacks.top(1);
    return has_settings_to_try() &&
           (frame == nullptr ||
            timeline_.stacks.function(*frame).file.find('\\') == std::string::npos);
  }

  [[nodiscard]] Advice try_settings(const std::string& settings) const {
    return judge({.kind = Kind::allocator_settings, .settings = settings},
                 trials_.run({}, settings));
  }

  void try_settings() {
    if (!has_settings_to_try()) {
      return;
    }
    const std::string expandable = allocator::with_option(trials_.settings(), kExpandable);
    if (!trials_.faithful()) {
      const Advice bound{
          .change = {.kind = Kind::allocator_settings, .settings = expandable, .bound = true},
          .after = {.allocated = trace_.peak_allocated, .reserved = trace_.peak_allocated},
          .saving = difference(trace_.peak_reserved, trace_.peak_allocated)};
      if (can_expand() && bound.saving > least_) {
        advice_.push_back(bound);
      }
      return;
    }
    const Advice expanded = try_settings(can_expand() ? expandable : trials_.settings());
    offer(expanded);
    // Other settings are tried only if the job still fails, or much of its reserve is unused.
    if (!failing(expanded.after) &&
        difference(*expanded.after.reserved, expanded.after.allocated) <= least_) {
      return;
    }
    std::vector<Advice> others;
    others.reserve(kOtherOptions.size());
    for (const char* option : kOtherOptions) {
      others.push_back(try_settings(allocator::with_option(trials_.settings(), option)));
    }
    const Advice& best = *std::ranges::min_element(others, {}, rank);
    if (best.fixes == expanded.fixes ? best.saving > expanded.saving + least_ : best.fixes) {
      offer(best);
    }
  }

  // Looks for a minimal combination that fits: applies all changes, then drops each unneeded one.
  void try_together(const std::vector<Candidate>& candidates) {
    std::vector<const Candidate*> chosen;
    const Candidate expand{{.kind = Kind::allocator_settings,
                            .settings = allocator::with_option(trials_.settings(), kExpandable)}};
    if (can_expand()) {
      chosen.push_back(&expand);
    }
    for (const Candidate& candidate : candidates) {
      if (candidate.change.kind == Kind::fused) {
        std::erase_if(chosen,
                      [](const auto* old) { return old->change.kind == Kind::foreach_off; });
      }
      if (!candidate.change.bound) {
        chosen.push_back(&candidate);
      }
    }
    Advice best = combine(chosen);
    for (std::size_t index = chosen.size(); solves(best) && index-- > 0;) {
      std::vector<const Candidate*> fewer = chosen;
      fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(index));
      if (Advice simpler = combine(fewer); solves(simpler)) {
        chosen = std::move(fewer);
        best = std::move(simpler);
      }
    }
    if (solves(best)) {
      advice_.push_back(std::move(best));
    }
  }

  [[nodiscard]] Advice combine(const std::vector<const Candidate*>& chosen) const {
    Edits edits;
    std::vector<Change> parts;
    std::string settings = trials_.settings();
    for (const Candidate* candidate : chosen) {
      edits.push_back(&candidate->edit);
      parts.push_back(candidate->change);
      settings = candidate->change.settings.value_or(settings);
    }
    Advice advice = judge({.kind = Kind::combination}, trials_.run(edits, settings));
    advice.parts = std::move(parts);
    return advice;
  }

  // Bisects for the largest batch that fits. A trace that ends at the failure would promise too
  // much, and so would one of a job that leaks or fills whatever card it has.
  void try_batches() {
    if (trace_.cut_short || question_.leaks || question_.sizes_by_memory) {
      return;
    }
    const Batch batch(trace_, timeline_.stacks);
    std::optional<Advice> best;
    for (std::uint64_t fits = 0, fails = batch.size(); fits + 1 < fails;) {
      const std::uint64_t size = std::midpoint(fits, fails);
      const Candidate smaller = batch.reduced_to(size);
      Advice advice = judge(smaller.change, trials_.run({&smaller.edit}, trials_.settings()));
      // The overhead of a Mac or the CPU is unknown, so there the verdict too goes by the reserve.
      const bool by_reserve = card_.kind == DeviceKind::mps || card_.kind == DeviceKind::cpu;
      const std::optional<Bytes> need = by_reserve ? advice.after.reserved : advice.after.total;
      const bool has_room = advice.fixes && question_.capacity && need &&
                            *need + *question_.capacity / kBatchMargin <= *question_.capacity;
      (has_room ? fits : fails) = size;
      best = has_room ? std::move(advice) : std::move(best);
    }
    if (best) {
      advice_.push_back(std::move(*best));
    }
  }

  [[nodiscard]] std::optional<Figures> try_card(const Card& card,
                                                const Carryover& carryover) const {
    if (card.backend != card_.kind || card.backend == DeviceKind::cpu ||
        card.total <= question_.capacity) {
      return std::nullopt;
    }
    if (card.backend == DeviceKind::cuda && question_.cards &&
        std::ranges::count(*question_.cards, card.id) == 0) {
      return std::nullopt;
    }
    if (card.backend != DeviceKind::cuda) {
      const Bytes host =
          card.shared_pool()
              ? timeline_.devices.at(question_.device).host_share(card.total, *card.shared_pool())
              : 0;
      return trials_.run_on(card, card.overhead + Overhead{host, host, host}, 0);
    }
    const Bytes margin = carryover.margin_on(
        card,
        std::min(question_.reserve_ratio ? *before_.reserved : trace_.peak_reserved, card.total));
    return carryover.holds_on(card) ? trials_.run_on(card, carryover.overhead_on(card), margin)
                                    : std::nullopt;
  }

  // Advises the smallest card that holds the job. One up to a tenth larger is preferred if it has
  // the job's present compute capability, and so runs the same kernels.
  void try_cards(const Catalogue& catalogue) {
    const Card* own = catalogue.match(card_.name);
    const Carryover carryover(timeline_, timeline_.devices.at(question_.device),
                              question_.several_cards, catalogue);
    const Card* smallest = nullptr;
    std::optional<Advice> best;
    for (const Card& card : catalogue.targets()) {
      const bool same_kernels = own != nullptr && card.capability == own->capability;
      if (smallest != nullptr &&
          (!same_kernels || card.total > smallest->total + smallest->total / 10)) {
        continue;
      }
      const bool was_run = question_.elsewhere && question_.elsewhere->first == card.id;
      if (const std::optional<Figures> after =
              was_run ? question_.elsewhere->second : try_card(card, carryover)) {
        best = judge({.kind = Kind::card, .card = card.id}, *after);
        smallest = smallest != nullptr ? smallest : &card;
        if (same_kernels) {
          break;
        }
      }
    }
    if (best) {
      advice_.push_back(std::move(*best));
    }
  }

  const Timeline& timeline_;
  const Trace& trace_;
  const Question& question_;
  const record::Device& card_;
  Trials trials_;
  Figures before_;
  std::int64_t least_;
  std::vector<Advice> advice_;
};

}  // namespace

std::vector<Advice> advise(const Timeline& timeline, const Question& question,
                           const Catalogue& catalogue) {
  if (!timeline.devices.contains(question.device)) {
    return {};
  }
  Trace trace = Trace::read(timeline, question.device);
  const std::size_t steps = trace.step_ends.size();
  try {
    const Calibration calibration = Calibration::of(timeline, trace, question.device);
    // A run that was let past the card's limit is stopped before its reserve has settled.
    if (question.capacity && !timeline.devices.at(question.device).card.limited && timeline.stop &&
        timeline.stop->reason == StopReason::step_limit) {
      for (int step = 0; step < kStepsToSettle; ++step) {
        trace.repeat_last_step();
      }
    }
    Question known = question;
    const DeviceTimeline& device = timeline.devices.at(question.device);
    known.projected = device.need() - device.need(0);
    known.projected_if_copied = device.need(kProjectedCopies) - device.need(0);
    if (device.least_taken) {
      known.reserve_ratio = static_cast<double>(*device.least_taken - trace.outside) /
                            static_cast<double>(trace.peak_allocated);
    }
    if (!known.capacity && trace.room_at_failure) {
      known.capacity = *trace.room_at_failure + known.overhead.value_or(0);
    }
    std::vector<Advice> advice = Adviser(timeline, trace, calibration, known).advise(catalogue);
    for (Advice& entry : advice) {
      entry.steps = steps;
      entry.lower_bound = trace.cut_short || !question.whole;
    }
    return advice;
  } catch (const allocator::SettingsError&) {
    return {};  // There is no model of this job's allocator.
  }
}

}  // namespace memfit::advice
