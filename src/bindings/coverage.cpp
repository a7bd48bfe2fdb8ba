// The keys written here are public: add to them, and never rename or remove one.
#include <array>

#include "bindings/places.hpp"

namespace memfit::bindings {
namespace {

constexpr std::array kStoppedBy = {"end", "settled", "limit", "oom", "error", "overflow"};
constexpr std::array kStepKinds = {"forward", "backward", "optimizer"};
constexpr std::array kUnreached = {"ahead", "undecided", "abandoned"};
constexpr std::array kDoubts = {"unforeseen_sizes", "unread_data", "fragmentation", "missed_peak"};

void fill(nb::dict& out, const UnreachedReport& line) {
  out["reason"] = name_of(kUnreached, line.reason);
}

void fill(nb::dict& out, const DoubtReport& loop) { out["reason"] = name_of(kDoubts, loop.doubt); }

void fill(nb::dict& out, const SampleReport& data) {
  out["batches_seen"] = data.seen;
  out["batches"] = data.total;
}

void fill(nb::dict& out, const CaughtError& error) { out["detail"] = text(error.detail); }

template <typename Item>
nb::list places(const std::vector<Item>& items) {
  return list_of(items, [](const Item& item) {
    nb::dict entry = place_entry(item.location);
    fill(entry, item);
    return entry;
  });
}

}  // namespace

nb::dict to_python(const Coverage& coverage) {
  nb::dict out;
  out["complete"] = coverage.complete();
  out["reasons"] = list_of(coverage.shortfalls,
                           [](Shortfall reason) { return name_of(kShortfallNames, reason); });
  out["stopped_by"] = name_of(kStoppedBy, coverage.stopped_by);
  out["stopped_at"] =
      coverage.stopped_at ? nb::object(place_entry(coverage.stopped_at)) : nb::none();
  out["step_kind"] = name_of(kStepKinds, coverage.step_kind);
  out["backward_seen"] = coverage.backward_seen;
  out["evaluation_seen"] = coverage.evaluation_seen;
  out["steps_run"] = coverage.steps_run;
  out["steps_skipped"] = coverage.steps_skipped;
  out["iterations_skipped"] = coverage.iterations_skipped;
  out["steps_planned"] = coverage.planned ? nb::cast(coverage.planned->count) : nb::none();
  out["steps_planned_is_lower_bound"] = !coverage.planned || !coverage.planned->whole;
  out["reserve_is_lower_bound"] = coverage.reserve_is_lower_bound;
  out["projected_growth_bytes"] = coverage.projected_growth;
  out["unreached"] = places(coverage.unreached);
  out["doubts"] = places(coverage.doubts);
  out["sampled_data"] = places(coverage.sampled_data);
  out["caught_errors"] = places(coverage.caught_errors);
  out["budget_seconds"] = coverage.budget_seconds;
  out["skipping_suspected"] = coverage.skipping_suspected;
  out["skipping_failed"] = coverage.skipping_failed;
  return out;
}

}  // namespace memfit::bindings
