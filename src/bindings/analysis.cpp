#include "analysis/analysis.hpp"

#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "analysis/ledger/segments.hpp"
#include "analysis/timeline/progress.hpp"
#include "analysis/verdict/device_reports.hpp"
#include "analysis/verdict/largest.hpp"
#include "bindings/places.hpp"
#include "recording/assumptions.hpp"
#include "sources/real/host_watch.hpp"

namespace memfit::bindings {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;
using Traceback = std::vector<std::tuple<std::string, std::uint32_t, std::string>>;

constexpr std::array kReasons = {"in_full", "without_limit", "lagging_events", "other_kernels",
                                 "with_stand_in"};
constexpr std::array kRefusals = {"other_kind", "had_room", "lower_bound", "server"};

void construct_run(Run* run, const std::vector<Path>& recordings, std::optional<int> exit_code,
                   std::optional<int> signal,
                   const std::optional<std::pair<std::string, std::string>>& cut_short,
                   std::optional<std::uint32_t> awaited_rank,
                   const std::vector<std::uint32_t>& bystanders, std::optional<int> capability,
                   double stepping_seconds, bool compiled) {
  new (run) Run{.recordings = {recordings.begin(), recordings.end()},
                .exit_code = exit_code,
                .signal = signal,
                .bystanders = bystanders,
                .capability = capability,
                .stepping_seconds = stepping_seconds,
                .compiled = compiled};
  if (cut_short) {
    run->cut_short = Problem{cut_short->first, cut_short->second, {}, awaited_rank};
  }
}

void construct_message(OomMessage* message, const std::string& reporter, const std::string& kind,
                       std::optional<std::uint32_t> device, std::optional<std::uint32_t> rank,
                       const std::map<std::string, Bytes>& figures,
                       const std::vector<Bytes>& processes, const Traceback& traceback,
                       std::uint64_t offset, bool is_certain, bool is_warning) {
  const auto figure = [&](const char* key) {
    return figures.contains(key) ? std::optional(figures.at(key)) : std::nullopt;
  };
  new (message) OomMessage{named<Reporter>(kReporterNames, reporter).value(),
                           offset,
                           is_certain,
                           is_warning,
                           named<DeviceKind>(kDeviceKindNames, kind).value_or(DeviceKind::count),
                           device,
                           rank,
                           figures.size(),
                           figure("requested"),
                           figure("capacity"),
                           figure("free"),
                           figure("allowed"),
                           figure("allocated"),
                           figure("reserved"),
                           figure("unallocated"),
                           figure("outside"),
                           figure("this_process"),
                           figure("private_pools"),
                           figure("tokens"),
                           processes};
  for (const auto& [file, line, function] : traceback) {
    message->traceback.push_back({file, line, function});
  }
}

Analysis of_prediction(const Run& run, const Catalogue& catalogue, const Card& card, bool limited,
                       bool thorough, bool lists_cards, std::optional<double> budget_seconds,
                       const std::optional<std::string>& why_traced,
                       std::optional<Bytes> host_ram) {
  return Analysis::of_prediction(
      run, {card, limited, thorough, lists_cards, budget_seconds, why_traced, host_ram}, catalogue);
}

Analysis of_saved(const std::vector<Path>& recordings, bool is_snapshot,
                  const std::optional<Card>& card, const std::function<Path()>& new_path,
                  const Catalogue& catalogue) {
  return Analysis::of_saved(
      {recordings.begin(), recordings.end()}, is_snapshot, card,
      [&] { return new_path().string(); }, catalogue);
}

// The fullest device's peak as it stands, and its capacity.
std::optional<std::pair<Bytes, std::optional<Bytes>>> peak(const Analysis& analysis) {
  if (analysis.so_far().devices.empty()) {
    return std::nullopt;
  }
  const DeviceReport& device = fullest(analysis.so_far().devices);
  const std::optional<Bytes> bytes = device.usage ? device.needed().value_or(device.usage->reserved)
                                     : device.logged ? device.logged->message.allocated
                                                     : std::nullopt;
  return bytes ? std::optional(std::pair(*bytes, device.capacity())) : std::nullopt;
}

// Each device's chart, by its index in the report's devices.
std::map<std::size_t, nb::dict> charts(Analysis& analysis) {
  const Report& report = analysis.report();
  std::map<std::size_t, nb::dict> found;
  if (const Timeline* job = analysis.timeline()) {
    for (const auto& [place, account] : report.accounts) {
      const DeviceTimeline& device = job->devices.at(report.devices[place].card.index);
      found[place] = chart_entry(*job, device, report.accounts.size());
    }
  }
  return found;
}

nb::list count_cards(const Analysis& analysis, const std::map<std::uint32_t, Bytes>& needs) {
  return list_of(analysis.count_cards(needs), [](const CardCount& card) {
    nb::dict entry;
    entry["id"] = card.id;
    entry["basis"] = "modelled";
    entry["count"] = card.count;
    entry["headroom_bytes"] = card.count ? nb::cast(card.headroom) : nb::none();
    entry["tight"] = card.tight;
    return entry;
  });
}

nb::tuple compare_with(const Analysis& before, const Analysis& after) {
  const Comparison found = compare(before, after);
  const nb::list lines = list_of(found.lines, [](const LineChange& change) {
    nb::dict entry = place_entry(change.location);
    entry["before_bytes"] = change.before;
    entry["after_bytes"] = change.after;
    return entry;
  });
  return nb::make_tuple(to_python(found.before), to_python(found.after), lines);
}

std::size_t recorded_size(const Path& path) {
  Reader reader(path);
  while (reader.next()) {
  }
  return reader.offset();
}

void bind_inputs(nb::module_& module) {
  nb::class_<Run>(module, "Run")
      .def("__init__", &construct_run, "recordings"_a, "exit_code"_a.none(), nb::kw_only(),
           "signal"_a = nb::none(), "cut_short"_a = nb::none(), "awaited_rank"_a = nb::none(),
           "bystanders"_a = nb::list(), "capability"_a = nb::none(), "stepping_seconds"_a = 0.0,
           "compiled"_a = false)
      .def_rw("process_log", &Run::process_log)
      .def_prop_ro("wants_warm_start", &wants_warm_start)
      .def("add_warm_start",
           [](Run& self, const Run& warm) { self.warm = std::make_shared<const Run>(warm); });

  nb::class_<OomMessage>(module, "OomMessage")
      .def("__init__", &construct_message, "reporter"_a, "kind"_a, "device"_a.none(),
           "rank"_a.none(), "figures"_a, "processes"_a, "traceback"_a, "offset"_a, "is_certain"_a,
           "is_warning"_a);

  nb::class_<Rerun>(module, "Rerun")
      .def_prop_ro("reason", [](const Rerun& self) { return name_of(kReasons, self.reason); })
      .def_ro("card", &Rerun::card)
      .def_ro("limited", &Rerun::limited)
      .def_ro("every_step", &Rerun::every_step)
      .def_ro("stand_ins", &Rerun::stand_ins)
      .def_ro("step", &Rerun::step);
}

void bind_live(nb::module_& module) {
  nb::class_<Contents>(module, "Contents")
      .def(nb::init<>())
      .def("add",
           [](Contents& self, Bytes size, bool is_expandable, bool is_small, bool is_private,
              const std::vector<std::tuple<Bytes, Bytes, Bytes, bool>>& blocks) {
             Segment segment{size, is_expandable, is_small, is_private};
             for (const auto& [offset, bytes, requested, is_workspace] : blocks) {
               segment.blocks.push_back({offset, bytes, requested, is_workspace});
             }
             self += contents_of(segment);
           })
      .def_ro("tensors", &Contents::tensors)
      .def_ro("workspaces", &Contents::workspaces)
      .def_ro("rounding", &Contents::rounding)
      .def_ro("stranded", &Contents::stranded)
      .def_ro("cache", &Contents::cache)
      .def_ro("largest_gap", &Contents::largest_gap);
  module.def("cards_for_live_job", &cards_for_live_job);
}

}  // namespace

void bind_analysis(nb::module_& module) {
  const nb::exception<RecordingError> error(module, "RecordingError");
  bind_inputs(module);
  bind_live(module);

  // A signature names the type of python/memfit/_report/schema.py that a dict has.
  nb::class_<Analysis>(module, "Analysis")
      .def_static("of_prediction", &of_prediction, "run"_a, "catalogue"_a, nb::kw_only(), "card"_a,
                  "limited"_a, "thorough"_a, "lists_cards"_a, "budget_seconds"_a.none(),
                  "why_traced"_a.none(), "host_ram"_a.none())
      .def_static("of_measurement", &Analysis::of_measurement)
      .def_static("of_saved", &of_saved, "recordings"_a, "is_snapshot"_a, "card"_a.none(),
                  "new_path"_a, "catalogue"_a)
      .def_static("of_log", &Analysis::of_log)
      .def("next_run", &Analysis::next_run)
      .def("add", &Analysis::add)
      .def(
          "findings", [](Analysis& self) { return to_python(self.report()); },
          nb::sig("def findings(self) -> memfit._report.schema.Findings"))
      .def("charts", &charts, nb::sig("def charts(self) -> dict[int, dict[str, typing.Any]]"))
      .def(
          "advice_for",
          [](const Analysis& self, std::size_t place) {
            return to_python(self.advice_for(self.so_far().devices.at(place)));
          },
          nb::sig("def advice_for(self, place: int, /) -> list[memfit._report.schema.Advice]"))
      .def("count_cards", &count_cards,
           nb::sig("def count_cards(self, needs: dict[int, int], /) -> "
                   "list[memfit._report.schema.CardCount]"))
      .def("compare_with", &compare_with,
           nb::sig(
               "def compare_with(self, after: Analysis, /) -> tuple[memfit._report.schema.Device, "
               "memfit._report.schema.Device, list[memfit._report.schema.LineChange]]"))
      .def_prop_ro(
          "verdict",
          [](const Analysis& self) { return name_of(kVerdictNames, self.so_far().verdict); })
      .def_prop_ro("tight", [](const Analysis& self) { return self.so_far().tight; })
      .def_prop_ro("complete",
                   [](const Analysis& self) { return self.so_far().coverage.complete(); })
      .def_prop_ro("leading_run", &Analysis::leading_run)
      .def_prop_ro("peak", &peak)
      .def_prop_ro("peak_at_most",
                   [](const Analysis& self) { return fullest(self.so_far().devices).most(); })
      .def_prop_ro("concurrency",
                   [](const Analysis& self) {
                     return self.so_far().serving.value_or(ServingReport{}).concurrency();
                   })
      .def_prop_ro("need_of_a_rank", &Analysis::need_of_a_rank)
      .def_prop_ro("recording",
                   [](const Analysis& self) {
                     return self.timeline() == nullptr ? std::nullopt
                                                       : std::optional<Path>(self.timeline()->path);
                   })
      .def_prop_ro("workers",
                   [](const Analysis& self) {
                     return std::vector<Path>(self.workers().begin(), self.workers().end());
                   })
      .def_prop_ro("refusal", [](const Analysis& self) {
        return self.refusal() ? std::optional<std::string>(name_of(kRefusals, *self.refusal()))
                              : std::nullopt;
      });

  nb::class_<Progress>(module, "Progress")
      .def(nb::init<>())
      .def("update", [](Progress& progress, const Path& path) { progress.update(path); })
      .def_prop_ro("steps", &Progress::steps)
      .def_prop_ro("peak_reserved_bytes", &Progress::peak_reserved)
      .def_prop_ro("activity", &Progress::activity)
      .def_prop_ro("over", &Progress::over);

  nb::class_<real::HostWatch>(module, "HostWatch")
      .def(nb::init<int>())
      .def("sample", &real::HostWatch::sample)
      .def("annotate",
           [](const real::HostWatch& self, const Path& recording, int pid, bool whole_node,
              const Path& copy) { self.annotate(recording, pid, whole_node, copy); });

  nb::class_<LargestSearch>(module, "LargestSearch")
      .def(nb::init<std::int64_t, std::int64_t>())
      .def("next", &LargestSearch::next)
      .def("fitted", &LargestSearch::fitted)
      .def("failed", &LargestSearch::failed);

  module.def("recorded_size", &recorded_size);
  module.def("assumption_kinds",
             [] { return std::vector(kAssumptionKinds.begin(), kAssumptionKinds.end()); });
}

}  // namespace memfit::bindings
