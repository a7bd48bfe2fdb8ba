#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/stack_table.hpp"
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

struct DeviceTimeline {
  record::Device card;
  Bytes allocated = 0;
  Bytes reserved = 0;
  Bytes taken = 0;  // From the driver: PyTorch's reserve, and what other code allocates directly.
  Bytes peak_allocated = 0;
  Bytes peak_reserved = 0;
  Bytes peak_taken = 0;
  bool has_segments = false;  // Without any, `taken` follows `reserved`.
  Event peak;
  std::vector<StepSample> samples;  // One for each step that ran.
};

struct FailedRequest {
  record::OutOfMemory request;
  Event event;
  Bytes allocated = 0;
  Bytes reserved = 0;
  Bytes taken = 0;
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
  [[nodiscard]] bool used_device() const;

  std::string path;
  std::map<std::string, std::vector<std::string>> properties;
  StackTable stacks;
  std::map<std::uint32_t, DeviceTimeline> devices;
  StepKind step_kind = StepKind::forward;
  std::vector<Position> step_ends;  // Of the steps that ran.
  std::vector<Skip> skips;
  bool backward_seen = false;
  bool evaluation_seen = false;
  std::vector<FailedRequest> failed_requests;
  std::optional<std::pair<record::Gap, Position>> gap;  // The first.
  std::map<std::pair<std::string, StackId>, std::uint64_t> assumptions;
  std::optional<record::Failure> failure;
  std::optional<record::Overflow> overflow;
  std::optional<record::Stop> stop;
  std::optional<std::uint32_t> exit_status;
};

}  // namespace memfit
