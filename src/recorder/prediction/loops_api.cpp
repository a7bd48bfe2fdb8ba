// How the job's Python asks which iterations of a loop to skip
// (python/memfit/_injob/loops/rule.py). Only the job's main thread calls these.
#include <algorithm>
#include <chrono>
#include <span>

#include "recorder/loops/ceiling.hpp"
#include "recorder/loops/pairings.hpp"
#include "recorder/loops/skip_rule.hpp"
#include "recorder/prediction/engine.hpp"
#include "recorder/prediction/host_projection.hpp"

namespace memfit::recorder {
namespace {

using loops::IterationMeter;
using Clock = std::chrono::steady_clock;

std::int64_t calls() {
  return static_cast<std::int64_t>(
      watcher().with_meter([](IterationMeter& meter) { return meter.calls(); }));
}

// 0 beside projected growth, which that peak leaves out.
Bytes job_peak() {
  return watcher().with_meter(
      [](IterationMeter& meter) { return meter.projects() ? 0 : meter.peak_of_only_device(); });
}

/// One execution of a loop statement.
struct Loop {
  StackId stack = 0;
  loops::Pairings* pairings = nullptr;  // For a framework's loop, or one inside another.
  loops::Ceiling* ceiling = nullptr;    // Only for a framework's loop.
  loops::SkipRule rule{engine::room()};
  loops::Patience::Standing standing;
  Clock::time_point began;  // When the current iteration began.
  bool doubted = false;
  std::int64_t projected = 0;       // In the whole loop.
  std::int64_t just_projected = 0;  // Since an iteration last ran.
  std::int64_t growth_per_iteration = 0;
  Bytes growth_per_step = 0;
  StackId witness = 0;
  HostProjection host{stack, calls()};

  [[nodiscard]] bool is_trusted() const { return ceiling != nullptr && ceiling->is_trusted(); }
};

loops::Sizes sizes_from(const std::int64_t* pairs, std::size_t count) {
  loops::Sizes sizes;
  const std::span numbers(pairs, count);
  for (std::size_t index = 0; index + 1 < count; index += 2) {
    sizes[numbers[index]] = numbers[index + 1];
  }
  return sizes;
}

// A little is only counted, since a loop around this one may repeat it many times.
void project(Loop& loop, std::int64_t change, std::int64_t in_lists = 0) {
  const record::ProjectedGrowth growth = watcher().with_meter([&](IterationMeter& meter) {
    const std::uint32_t device = meter.project(loop.witness, change, in_lists);
    return record::ProjectedGrowth{device, meter.projected(device)};
  });
  if (loop.projected > 0 || growth.size > loop.rule.peak() / loops::kNegligible) {
    loop.projected = std::max<std::int64_t>(loop.projected + change, 0);
    watcher().write(growth);
  }
}

// Called after an iteration has run on top of projected growth.
void review_projection(Loop& loop) {
  const std::int64_t projected = std::exchange(loop.just_projected, 0);
  // Withdraw the projection if memory grew by about as much anyway, as it does when a tensor's size
  // depends on the step number.
  if (projected > 0 && loop.rule.last_growth() > projected / 2 + 2 * loop.growth_per_iteration) {
    project(loop, -projected);
    loop.rule.skipped(0, -projected);
  }
  if (loop.projected > 0 && loop.rule.headroom().value_or(0) < 0) {
    const std::uint32_t device =
        watcher().with_meter([&](IterationMeter& meter) { return meter.device_of(loop.witness); });
    watcher().write(
        record::Overflow{device, watcher().steps(), loop.growth_per_step, loop.witness});
    watcher().stop_soon(StopReason::overflow, loop.stack);
    loop.projected = 0;
  }
}

}  // namespace

MEMFIT_EXPORT bool memfit_in_phase() try { return watcher().in_phase(); }
MEMFIT_CATCH({})

MEMFIT_EXPORT std::uint64_t memfit_steps() try { return watcher().steps(); }
MEMFIT_CATCH({})

MEMFIT_EXPORT std::uint64_t memfit_activity() try {
  return watcher().with_meter([](IterationMeter& meter) { return meter.activity(); });
}
MEMFIT_CATCH({})

MEMFIT_EXPORT std::uint64_t memfit_calls() try { return calls(); }
MEMFIT_CATCH({})

MEMFIT_EXPORT Bytes memfit_live_bytes() try {
  return watcher().with_meter([](IterationMeter& meter) { return meter.live(); });
}
MEMFIT_CATCH({})

MEMFIT_EXPORT Bytes memfit_collect(Address address) try {
  return watcher().with_meter([&](IterationMeter& meter) { return meter.collect(address); });
}
MEMFIT_CATCH({})

MEMFIT_EXPORT void memfit_uncollect(Address address) try {
  watcher().with_meter([&](IterationMeter& meter) { meter.uncollect(address); });
}
MEMFIT_CATCH()

MEMFIT_EXPORT void memfit_imitate(Address address) try { watcher().imitate(address); }
MEMFIT_CATCH()

/// Returns false once the job should stop.
MEMFIT_EXPORT bool memfit_goes_on(StackId stack) try {
  watcher().check_budget(stack);
  return !watcher().stopped();
}
MEMFIT_CATCH({})

MEMFIT_EXPORT void memfit_stop_endless(StackId stack) try {
  watcher().stop(StopReason::settled, stack);
}
MEMFIT_CATCH()

MEMFIT_EXPORT loops::Ceiling* memfit_ceiling_open() try { return new loops::Ceiling; }
MEMFIT_CATCH({})

MEMFIT_EXPORT void memfit_ceiling_close(loops::Ceiling* ceiling) try { delete ceiling; }
MEMFIT_CATCH()

MEMFIT_EXPORT loops::Pairings* memfit_pairings_open() try { return new loops::Pairings; }
MEMFIT_CATCH({})

MEMFIT_EXPORT void memfit_pairings_close(loops::Pairings* pairings) try { delete pairings; }
MEMFIT_CATCH()

/// `drifts` tells that each execution of the loop may take this path at other indices.
MEMFIT_EXPORT bool memfit_pairing_is_open(const loops::Pairings* pairings, std::uint64_t end,
                                          bool drifts) try {
  return (drifts || pairings->is_shuffled()) &&
         pairings->is_open(end, watcher().with_meter([](IterationMeter& meter) {
           return meter.peak_of_only_device();
         }));
}
MEMFIT_CATCH(true)

/// How much more the job's lists may hold before they are fuller than this path has known them.
MEMFIT_EXPORT std::int64_t memfit_pairing_room(const loops::Pairings* pairings,
                                               std::uint64_t end) try {
  return watcher().with_meter([&](IterationMeter& meter) {
    const Bytes negligible =
        std::max(meter.peak_of_only_device(), meter.live()) / loops::kNegligible;
    return static_cast<std::int64_t>(pairings->fullest(end) + negligible - meter.collected());
  });
}
MEMFIT_CATCH({})

// What a loop does between its iterations, such as fetching, is kept out of the signature of the
// iteration around it.
MEMFIT_EXPORT Loop* memfit_loop_open(StackId stack, loops::Pairings* pairings,
                                     loops::Ceiling* ceiling) try {
  watcher().with_meter([](IterationMeter& meter) { meter.begin(); });
  return new Loop{stack, pairings, ceiling};
}
MEMFIT_CATCH({})

MEMFIT_EXPORT void memfit_loop_close(Loop* loop) try {
  watcher().with_meter([](IterationMeter& meter) { meter.end(false); });
  if (!watcher().stopped() && loop->rule.has_missed_peak(job_peak())) {
    watcher().write(record::DoubtfulLoop{loop->stack, Doubt::missed_peak});
  }
  delete loop;
}
MEMFIT_CATCH()

MEMFIT_EXPORT void memfit_iteration_begin(Loop* loop) try {
  loop->began = Clock::now();
  watcher().with_meter([&](IterationMeter& meter) {
    meter.begin(true);
    meter.note_start();
  });
}
MEMFIT_CATCH()

/// `path` is 0 for an iteration that is no basis for skipping others, as when it raised. `end`
/// numbers the path apart from those of its nested loops, for the loop's pairings.
MEMFIT_EXPORT void memfit_iteration_end(Loop* loop, std::uint64_t index, loops::Path previous,
                                        loops::Path path, std::uint64_t end,
                                        const std::int64_t* sizes, std::size_t count,
                                        bool ran_new_code, bool blind) try {
  const bool tells = path != 0;
  auto [seen, live] = watcher().with_meter(
      [&](IterationMeter& meter) { return std::pair(meter.end(tells), meter.live()); });
  loop->host.ran(previous, path, calls());
  if (!tells) {
    return;
  }
  // A lagging cache rises until the card is full if the host never waits, as in a pipeline's stage.
  seen.reserve_rose = seen.reserve_rose && !engine::settings().lagging_events;
  const loops::Turn turn{index,        previous,           path, sizes_from(sizes, count),
                         ran_new_code, loop->is_trusted(), blind};
  loop->rule.ran(turn, seen);
  if (loop->ceiling != nullptr) {
    loop->ceiling->ran(loop->rule, turn, seen, live);
  }
  if (loop->pairings != nullptr) {
    loop->pairings->ran(index, end, turn.sizes, seen.footprint);
    loop->pairings->held(end, seen.all_collected);
  }
  loops::Patience::Standing& standing = loop->standing;
  standing.last_seconds = std::chrono::duration<double>(Clock::now() - loop->began).count();
  // The first iterations set things up, so later ones weigh more.
  const auto weight = static_cast<double>(++standing.runs);
  standing.mean_seconds += (standing.last_seconds - standing.mean_seconds) * 2 / (weight + 1);
  review_projection(*loop);
}
MEMFIT_CATCH()

/// `left` is negative if the loop's length is not known.
MEMFIT_EXPORT bool memfit_loop_ready(Loop* loop, std::int64_t left, int conditions) try {
  static loops::Patience patience(engine::settings().stop.budget_seconds.value_or(0));
  loop->standing.job_seconds = watcher().seconds();
  loop->standing.iterations_left = left < 0 ? std::nullopt : std::optional<std::uint64_t>(left);
  if (loop->host.wants_runs(loop->standing.iterations_left) &&
      patience.with_growth(loop->standing, loop->standing.runs)) {
    return false;
  }
  return loop->rule.ready(loop->standing, static_cast<loops::Conditions>(conditions), patience);
}
MEMFIT_CATCH({})

MEMFIT_EXPORT int memfit_loop_judge(const Loop* loop, loops::Path previous, loops::Path path,
                                    const std::int64_t* previous_sizes, std::size_t previous_count,
                                    const std::int64_t* sizes, std::size_t count,
                                    bool by_ceiling) try {
  const loops::Sizes before = sizes_from(previous_sizes, previous_count);
  const loops::Sizes own = sizes_from(sizes, count);
  return static_cast<int>(by_ceiling ? loop->ceiling->judge(loop->rule, previous, path, before, own)
                                     : loop->rule.judge(previous, path, before, own));
}
MEMFIT_CATCH({})

MEMFIT_EXPORT std::int64_t memfit_loop_growth(const Loop* loop, loops::Path previous,
                                              loops::Path path, HostBytes* on_host) try {
  *on_host = loop->host.per_iteration(previous, path);
  return loop->rule.growth(previous, path);
}
MEMFIT_CATCH({})

MEMFIT_EXPORT void memfit_loop_outlook(const Loop* loop, loops::Path previous, loops::Path path,
                                       const std::int64_t* previous_sizes,
                                       std::size_t previous_count, const std::int64_t* sizes,
                                       std::size_t count, loops::Outlook* out) try {
  *out = loop->rule
             .outlook(previous, path, sizes_from(previous_sizes, previous_count),
                      sizes_from(sizes, count), job_peak())
             .value_or(loops::Outlook{});
}
MEMFIT_CATCH()

MEMFIT_EXPORT void memfit_loop_stretch(const Loop* loop, bool real, loops::Stretch* out) try {
  *out = loop->rule.stretch(
      watcher().with_meter([](IterationMeter& meter) { return meter.most_reserved(); }), real);
}
MEMFIT_CATCH()

MEMFIT_EXPORT Bytes memfit_loop_peak(const Loop* loop) try { return loop->rule.peak(); }
MEMFIT_CATCH({})

MEMFIT_EXPORT bool memfit_loop_varied(const Loop* loop) try { return loop->rule.varied(); }
MEMFIT_CATCH({})

MEMFIT_EXPORT bool memfit_loop_is_trusted(const Loop* loop) try { return loop->is_trusted(); }
MEMFIT_CATCH({})

/// The skipped iterations would have kept `allocated` bytes that the job's Python allocates for
/// them, `collected` bytes in lists that it does not, and `projected` bytes elsewhere. `peak` is as
/// in `SkipRule::skipped`.
MEMFIT_EXPORT void memfit_loop_skipped(Loop* loop, std::uint64_t iterations, std::uint64_t steps,
                                       std::int64_t allocated, std::int64_t collected,
                                       std::int64_t projected, std::int64_t peak,
                                       const HostBytes* on_host, bool by_ceiling) try {
  if (loop->ceiling != nullptr) {
    loop->ceiling->skipped(by_ceiling);
  }
  const auto negligible = static_cast<std::int64_t>(loop->rule.peak() / loops::kNegligible);
  // Blocks that are allocated in one go fragment the cache differently from a real run.
  const bool varied = loop->rule.varied() || allocated > negligible;
  watcher().skipped({steps, iterations, varied, loop->stack});
  loop->host.skipped(*on_host);
  if (loop->rule.doubt() && !std::exchange(loop->doubted, true)) {
    watcher().write(record::DoubtfulLoop{loop->stack, *loop->rule.doubt()});
  }
  const std::int64_t unheld = collected + std::max<std::int64_t>(projected, 0);
  loop->rule.skipped(allocated, unheld, peak);
  if (unheld > 0) {
    loop->witness =
        collected > projected
            ? watcher().with_meter([](IterationMeter& meter) { return meter.last_collected(); })
            : loop->rule.witness();
    if (loop->growth_per_step == 0 || steps > 1) {
      loop->growth_per_step =
          (allocated + unheld) / std::max<std::uint64_t>(steps > 0 ? steps : iterations, 1);
    }
    loop->just_projected = unheld;
    loop->growth_per_iteration = unheld / static_cast<std::int64_t>(iterations);
    project(*loop, unheld, collected);
  }
}
MEMFIT_CATCH()

/// Whether the fullest device has room for this much more, with enough to spare that the way the
/// cache is cut up cannot matter.
MEMFIT_EXPORT bool memfit_has_ample_room(Bytes more) try {
  const Bytes live = watcher().with_meter([](IterationMeter& meter) { return meter.fullest(); });
  return !engine::settings().limited || !is_close(live + more, *engine::room());
}
MEMFIT_CATCH({})

MEMFIT_EXPORT void memfit_skipped_tokens(std::uint64_t count) try {
  watcher().skipped({0, count, true, current_stack()});
}
MEMFIT_CATCH()

}  // namespace memfit::recorder
