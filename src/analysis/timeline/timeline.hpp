#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/timeline/host.hpp"
#include "analysis/timeline/stack_table.hpp"
#include "models/driver.hpp"
#include "recording/records.hpp"

namespace memfit {

/// Where in an iteration something happened. A loss computed outside any module counts as forward.
enum class Stage : std::uint8_t { setup, forward, backward, optimizer, between };

struct Event {
  Position position = 0;
  Stage stage = Stage::setup;
  StackId stack = 0;
  std::string input_shapes;  // Of the latest call of a model.
};

/// A device's memory in one step, including projected growth.
struct StepSample {
  Bytes allocated = 0;     // When the step ended.
  Bytes peak_taken = 0;    // From the driver, during the step.
  std::uint64_t step = 0;  // The job's own number, which counts skipped steps.
};

/// A point at which steps were skipped.
struct Skip {
  Position position = 0;
  std::uint64_t steps_so_far = 0;  // Skipped here and earlier.
};

/// A stretch of a job in which skipped iterations would have left `size` more on a device.
struct Projection {
  Bytes size = 0;
  std::uint64_t step = 0;          // The step by which it would have accumulated.
  record::SkippedIterations skip;  // The latest, which brought it to that size.
  Bytes peak_live = 0;             // These two exclude `size`.
  Bytes peak_taken = 0;
};

struct DeviceTimeline {
  record::Device card;
  Bytes allocated = 0;
  Bytes reserved = 0;
  Bytes taken = 0;  // From the driver: PyTorch's reserve, and what other code allocates directly.
  Bytes peak_allocated = 0;
  Bytes peak_reserved = 0;
  Bytes peak_taken = 0;
  bool has_segments = false;  // Without any, `taken` follows `reserved`.
  Bytes peak_blas_workspaces = 0;
  Event peak;
  std::vector<StepSample> samples;  // One for each step that ran.
  std::vector<Projection> projections;
  std::set<std::uint64_t> streams;  // That blocks were allocated on.
  std::optional<driver::Use> use;   // Only the virtual GPU sees what the driver is used for.
  /// The peak of `taken` and the host's RAM together, which is what one shared pool must hold.
  Bytes peak_with_host = 0;
  Bytes overhead_rise = 0;  // Of a measured job, after its first steps.
  /// What it would take on a card too small for its cache. Set by `replay_under_pressure`, if at
  /// all.
  std::optional<Bytes> least_taken;

  /// How much of `capacity` the host takes at the pool's peak, if both share a pool of that size.
  [[nodiscard]] Bytes host_share(Bytes capacity, Bytes pool) const;
  /// The same for its own card.
  [[nodiscard]] Bytes host_share() const {
    return card.pool ? host_share(card.total.value_or(0), *card.pool) : 0;
  }
  /// How far projected growth, held `copies` times, lifts `peak_taken`.
  [[nodiscard]] Bytes projected_rise(Bytes copies = 1) const;
  /// The peak of `taken` with that growth, less the cache that the job would do without.
  [[nodiscard]] Bytes need(Bytes copies = 1) const;
};

struct FailedRequest {
  record::OutOfMemory request;
  Event event;
  Bytes allocated = 0;
  Bytes reserved = 0;
  Bytes taken = 0;
  Bytes host = 0;             // What the job held of the host's RAM.
  std::optional<Bytes> free;  // What the driver had left, which only a snapshot tells.
};

/// That a keeper held the block at an address.
struct Keeping {
  Position since = 0;  // Of the last request or free before the census.
  std::size_t keeper = 0;
};

/// One pass over a recording: its peaks, its steps and how it ended.
struct Timeline {
  /// Throws RecordingError.
  static Timeline read(const std::string& path);

  /// Steps count from 1. What follows the last one belongs to the step that would be next.
  [[nodiscard]] std::uint64_t step_at(Position position) const;
  [[nodiscard]] std::uint64_t steps_skipped() const {
    return skips.empty() ? 0 : skips.back().steps_so_far;
  }
  /// The job's own count: those that ran and those that were skipped.
  [[nodiscard]] std::uint64_t steps() const { return step_ends.size() + steps_skipped(); }
  /// The last value of a property, or "".
  [[nodiscard]] std::string property(const std::string& key) const;
  /// Whether the recording is of a real device.
  [[nodiscard]] bool was_measured() const {
    return property("engine") == "measured" || property("engine") == "snapshot";
  }
  [[nodiscard]] bool used_device() const;
  [[nodiscard]] bool stopped_for(StopReason reason) const { return stop && stop->reason == reason; }
  [[nodiscard]] bool assumed(const std::string& kind) const;
  /// Whether the job got no further than its last failed request.
  [[nodiscard]] bool ended_out_of_memory() const;
  /// The failed request that ended the job, or else the first: on any device, or on the one given.
  /// Null if none failed.
  [[nodiscard]] const FailedRequest* leading_failure(
      std::optional<std::uint32_t> device = {}) const;

  std::string path;
  std::uint8_t format_version = 0;
  std::map<std::string, std::vector<std::string>> properties;
  StackTable stacks;
  std::vector<record::Module> modules;  // Module n is at n - 1.
  std::vector<record::Keeper> keepers;
  std::unordered_map<Address, std::vector<Keeping>> keepings;  // Each address's are in order.
  std::map<std::uint32_t, DeviceTimeline> devices;
  HostTimeline host;
  StepKind step_kind = StepKind::forward;
  std::vector<Position> step_ends;  // Of the steps that ran.
  std::vector<Skip> skips;
  bool backward_seen = false;
  bool evaluation_seen = false;  // After the first step, in a job that has an optimizer.
  bool phases_seen = false;
  bool phases_used_device = false;
  StackId last_stack = 0;  // Of the latest request.
  std::uint64_t iterations_skipped = 0;
  bool skipped_other_sizes = false;
  StackId loop_of_other_sizes = 0;  // The last that skipped any.
  std::optional<record::PlannedSteps> planned;
  std::map<StackId, Unreached> unreached;
  std::set<std::pair<StackId, Doubt>> doubts;
  std::map<StackId, record::SampledData> sampled_data;
  std::vector<record::Raised> raised;
  bool idle_since_raised = false;  // No phase has used the device since the last of those.
  std::vector<FailedRequest> failed_requests;
  std::optional<std::pair<record::Gap, Position>> gap;  // The first.
  std::map<std::pair<std::string, StackId>, std::uint64_t> assumptions;
  std::optional<record::Failure> failure;
  std::optional<record::Overflow> overflow;
  std::optional<record::Stop> stop;
  std::optional<std::uint32_t> exit_status;
};

}  // namespace memfit
