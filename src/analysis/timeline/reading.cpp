// Timeline::read: the one pass over a recording's records.
#include "analysis/timeline/timeline.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "analysis/timeline/workers.hpp"
#include "recording/assumptions.hpp"
#include "recording/number.hpp"
#include "recording/reader.hpp"

namespace memfit {
namespace {

constexpr std::uint64_t kMostSteps = 100'000'000;
// The most that a projected count or size can be, so that sums of a few cannot overflow.
constexpr std::uint64_t kMostProjected = std::uint64_t{1} << 58;

std::uint64_t add_capped(std::uint64_t total, std::uint64_t more) {
  return total + std::min(more, kMostProjected - total);
}

Bytes projected_now(const DeviceTimeline& device) {
  return device.projections.empty() ? 0 : device.projections.back().size;
}

void raise_projection_peaks(DeviceTimeline& device) {
  if (!device.projections.empty()) {
    Projection& now = device.projections.back();
    const Bytes outside = device.taken - std::min(device.taken, device.reserved);
    now.peak_live = std::max(now.peak_live, device.allocated + outside);
    now.peak_taken = std::max(now.peak_taken, device.taken);
  }
}

Stage stage_of(Phase phase) {
  switch (phase) {
    case Phase::backward:
      return Stage::backward;
    case Phase::optimizer:
      return Stage::optimizer;
    default:
      return Stage::forward;
  }
}

class Builder {
 public:
  explicit Builder(Timeline& timeline) : timeline_(timeline) {}

  void add(const Record& record, Position position) {
    position_ = position;
    std::visit([this](const auto& body) { on(body); }, record);
  }

  void finish() {
    timeline_.phases_used_device =
        timeline_.phases_used_device || (fed_device_ && !timeline_.backward_seen);
    timeline_.host.finish();
    for (auto& [index, device] : timeline_.devices) {
      // The host's peak may come before the device is used. A measured job's samples come after all
      // its events, so its two peaks are taken to meet.
      const Bytes beside = timeline_.was_measured() ? device.peak_taken : 0;
      device.peak_with_host =
          std::max(device.peak_with_host, beside + timeline_.host.peak_with_others());
      if (const auto most = fullest_drivers_.find(index);
          device.use && most != fullest_drivers_.end()) {
        // The driver's peak need not come with the allocator's.
        device.card = most->second.card;
        device.card.overhead = most->second.with_segments - device.peak_taken;
        device.card.overhead_low = std::min(device.card.overhead_low, device.card.overhead);
      }
    }
  }

 private:
  struct Block {
    std::uint32_t device;
    Bytes size;
    bool is_blas_workspace = false;
  };

  struct FullestDriver {
    record::Device card;  // With the largest overhead.
    Bytes with_segments = 0;
  };

  void on(const record::Function& function) { timeline_.stacks.add(function); }
  void on(const record::Stack& stack) { timeline_.stacks.add(stack); }
  void on(const auto& /*other*/) {}
  void on(const record::Failure& failure) { timeline_.failure = failure; }
  void on(const record::Overflow& overflow) { timeline_.overflow = overflow; }
  void on(const record::Stop& stop) { timeline_.stop = stop; }
  void on(const record::Exit& exit) { timeline_.exit_status = exit.status; }
  void on(const record::Assumption& taken) { ++timeline_.assumptions[{taken.kind, taken.stack}]; }
  void on(const record::PlannedSteps& planned) { timeline_.planned = planned; }
  void on(const record::UnreachedLine& line) { timeline_.unreached[line.stack] = line.reason; }
  void on(const record::ReachedLine& line) { timeline_.unreached.erase(line.stack); }
  void on(const record::DoubtfulLoop& loop) { timeline_.doubts.emplace(loop.loop, loop.doubt); }
  void on(const record::SampledData& data) { timeline_.sampled_data[data.stack] = data; }

  void on(const record::Module& module) { timeline_.modules.push_back(module); }
  void on(const record::Keeper& keeper) { timeline_.keepers.push_back(keeper); }

  void on(const record::Kept& kept) {
    if (!timeline_.keepers.empty()) {
      timeline_.keepings[kept.address].push_back({last_change_, timeline_.keepers.size() - 1});
    }
  }

  void on(const record::Raised& raised) {
    timeline_.raised.push_back(raised);
    timeline_.idle_since_raised = true;
  }

  void on(const record::Property& fact) {
    timeline_.properties[fact.key].push_back(fact.value);
    if (fact.key == "free_at_oom") {
      free_at_failure_ = number(fact.value);
    }
  }

  void on(const record::Device& card) {
    constexpr std::size_t kStepsOfWarmUp = 4;
    DeviceTimeline& device = timeline_.devices[card.index];
    if (timeline_.was_measured() && timeline_.step_ends.size() > kStepsOfWarmUp &&
        device.card.overhead && card.overhead > device.card.overhead) {
      device.overhead_rise += *card.overhead - *device.card.overhead;
    }
    device.card = card;
    if (record::Device& most = fullest_drivers_[card.index].card; card.overhead >= most.overhead) {
      most = card;
    }
    raise_sums(device);
    while (device.samples.size() < timeline_.step_ends.size()) {
      device.samples.push_back({.step = device.samples.size() + 1});
    }
  }

  void on(const record::DriverUse& use) {
    std::optional<driver::Use>& known = find(use.device).use;
    (known ? *known : known.emplace())[use.resource] = std::min(use.count, kMostSteps);
  }

  void on(const record::HostBlock& block) { add_to_host(block); }
  void on(const record::HostSample& sample) { add_to_host(sample); }

  void add_to_host(const auto& body) {
    timeline_.host.add(body, position_);
    for (auto& [index, device] : timeline_.devices) {
      raise_sums(device);
    }
  }

  void raise_sums(DeviceTimeline& device) {
    Bytes& with_driver = fullest_drivers_[device.card.index].with_segments;
    with_driver = std::max(with_driver, device.taken + device.card.overhead.value_or(0));
    const Bytes now = device.taken + projected_now(device) + timeline_.host.now_with_others();
    device.peak_with_host = std::max(device.peak_with_host, now);
  }

  void on(const record::Allocation& allocation) {
    DeviceTimeline& device = find(allocation.device);
    last_change_ = position_;
    device.streams.insert(allocation.stream);
    live_[allocation.address] = {allocation.device, allocation.size};
    device.allocated += allocation.size;
    if (device.allocated > device.peak_allocated) {
      device.peak_allocated = device.allocated;
      device.peak = event(allocation.stack);
    }
    raise_projection_peaks(device);
    timeline_.last_stack = allocation.stack;
    allocated_since_call_ = timeline_.phases_seen;
    timeline_.phases_used_device = timeline_.phases_used_device || !open_.empty();
    timeline_.idle_since_raised = timeline_.idle_since_raised && open_.empty();
    // A pass without gradients inside a training phase is checkpointing, not evaluation. One before
    // the first update runs without the optimizer's state, and so needs less than later ones.
    const bool evaluating = open_.size() == 1 && allocation.phase == Phase::inference &&
                            (updated_ || timeline_.step_kind != StepKind::optimizer);
    timeline_.evaluation_seen = timeline_.evaluation_seen || evaluating;
  }

  // Tracks cuBLAS's workspaces, which are the only ones whose size memfit does not model.
  void on(const record::Label& label) {
    const auto block = live_.find(label.address);
    if (label.category == Category::workspace && !label.modelled && block != live_.end() &&
        !std::exchange(block->second.is_blas_workspace, true)) {
      Bytes& peak = find(block->second.device).peak_blas_workspaces;
      peak = std::max(peak, blas_workspaces_[block->second.device] += block->second.size);
    }
  }

  void on(const record::Free& free) {
    last_change_ = position_;
    if (const auto block = live_.extract(free.address)) {
      const auto& [device, size, is_blas_workspace] = block.mapped();
      find(device).allocated -= size;
      if (is_blas_workspace) {
        blas_workspaces_[device] -= size;
      }
    }
  }

  void on(const record::Reserved& reserved) {
    DeviceTimeline& device = find(reserved.device);
    device.reserved = reserved.size;
    device.peak_reserved = std::max(device.peak_reserved, reserved.size);
    if (!device.has_segments) {
      set_taken(device, reserved.size);
    }
  }

  void on(const record::Segment& segment) {
    DeviceTimeline& device = find(segment.device);
    device.has_segments = true;
    set_taken(device, segment.released ? device.taken - segment.size : device.taken + segment.size);
  }

  void set_taken(DeviceTimeline& device, Bytes taken) {
    device.taken = taken;
    device.peak_taken = std::max(device.peak_taken, taken);
    raise_sums(device);
    step_peaks_[device.card.index] = std::max(step_peaks_[device.card.index], taken);
    if (!device.projections.empty()) {
      device.projections.back().peak_taken = std::max(device.projections.back().peak_taken, taken);
    }
  }

  void on(const record::PhaseBegin& begin) {
    if (!begin.input_shapes.empty() && std::ranges::count(open_, Phase::backward) == 0) {
      input_shapes_ = begin.input_shapes;
    }
    open_.push_back(begin.phase);
    timeline_.phases_seen = true;
    // Without training, a module on the CPU may only prepare data for work that uses no module.
    fed_device_ = fed_device_ || allocated_since_call_;
    timeline_.backward_seen = timeline_.backward_seen || begin.phase == Phase::backward;
  }

  void on(const record::PhaseEnd& end) {
    const auto found = std::find(open_.rbegin(), open_.rend(), end.phase);
    if (found != open_.rend()) {
      open_.erase(std::next(found).base());
    }
    idle_stage_ = end.phase == Phase::forward ? Stage::forward : Stage::between;
    updated_ = updated_ || end.phase == Phase::optimizer;
  }

  void on(const record::StepsRestart& restart) {
    timeline_.step_kind = restart.kind;
    timeline_.step_ends.clear();
    timeline_.skips.clear();
    timeline_.evaluation_seen = timeline_.evaluation_seen && restart.kind != StepKind::optimizer;
    for (auto& [index, device] : timeline_.devices) {
      device.samples.clear();
    }
  }

  void on(const record::StepEnd& end) {
    timeline_.step_ends.push_back(end.position);
    just_projected_.clear();
    just_skipped_ = false;
    for (auto& [index, device] : timeline_.devices) {
      const Bytes projected = projected_now(device);
      device.samples.push_back({device.allocated + projected,
                                std::exchange(step_peaks_[index], device.taken) + projected,
                                timeline_.steps()});
    }
  }

  void on(const record::SkippedIterations& skipped) {
    timeline_.iterations_skipped = add_capped(timeline_.iterations_skipped, skipped.iterations);
    if (skipped.varied) {
      timeline_.skipped_other_sizes = true;
      timeline_.loop_of_other_sizes = skipped.loop;
    }
    if (skipped.steps > 0) {
      timeline_.skips.push_back({position_, add_capped(timeline_.steps_skipped(), skipped.steps)});
    }
    last_skip_ = skipped;
    just_skipped_ = true;
    // A skip and the growth that it leaves out may be written in either order.
    for (const std::uint32_t index : std::exchange(just_projected_, {})) {
      find(index).projections.back().step = timeline_.steps();
      find(index).projections.back().skip = skipped;
    }
  }

  void on(const record::ProjectedGrowth& growth) {
    DeviceTimeline& device = find(growth.device);
    device.projections.push_back(
        {std::min(growth.size, kMostProjected), timeline_.steps(), last_skip_});
    raise_projection_peaks(device);
    raise_sums(device);
    if (!just_skipped_) {
      just_projected_.insert(growth.device);
    }
  }

  void on(const record::SkippedSteps& skipped) {
    if (skipped.count >
        kMostSteps - std::min<std::uint64_t>(kMostSteps, timeline_.step_ends.size())) {
      throw RecordingError(timeline_.path + " claims more than " + std::to_string(kMostSteps) +
                           " steps");
    }
    skipped_ = skipped.count;
    timeline_.step_ends.insert(timeline_.step_ends.end(), skipped.count, position_);
    for (auto& [index, device] : timeline_.devices) {
      for (std::uint64_t left = skipped.count; left-- > 0;) {
        device.samples.push_back({device.allocated, device.taken, timeline_.steps() - left});
      }
    }
  }

  // Interpolates the skipped steps linearly: exact for a steady leak, and it keeps the minimum
  // otherwise.
  void on(const record::SkippedLevels& levels) {
    std::vector<StepSample>& samples = find(levels.device).samples;
    const std::size_t count = std::min<std::size_t>(skipped_, samples.size());
    const Bytes rise = levels.highest - std::min(levels.highest, levels.lowest);
    for (std::size_t step = 0; step < count; ++step) {
      const Bytes risen = step == 0 ? 0 : rise * step / (count - 1);
      StepSample& sample = samples[samples.size() - count + step];
      sample = {levels.lowest + risen, levels.peak_reserved, sample.step};
    }
  }

  void on(const record::OutOfMemory& request) {
    const DeviceTimeline& device = find(request.device);
    // The allocator has just emptied its cache, which its last report does not show.
    timeline_.failed_requests.push_back(
        {request, event(request.stack), device.allocated, std::min(device.reserved, device.taken),
         device.taken, timeline_.host.now_with_others(), std::exchange(free_at_failure_, {})});
  }

  void on(const record::OutOfMemoryRetracted& /*retracted*/) {
    if (!timeline_.failed_requests.empty()) {
      timeline_.failed_requests.pop_back();
      ++timeline_.assumptions[{Assumed("workspace_dropped"), 0}];
    }
  }

  void on(const record::Gap& gap) {
    if (!timeline_.gap) {
      timeline_.gap = {gap, position_};
    }
  }

  // Recomputation is part of the backward pass that asked for it.
  [[nodiscard]] Event event(StackId stack) const {
    const bool recomputing =
        std::ranges::count(open_, Phase::backward) > 0 && stage_of(open_.back()) == Stage::forward;
    const Stage stage = open_.empty() ? idle_stage_
                        : recomputing ? Stage::backward
                                      : stage_of(open_.back());
    return {position_, stage, stack, input_shapes_};
  }

  DeviceTimeline& find(std::uint32_t index) {
    const auto found = timeline_.devices.find(index);
    if (found == timeline_.devices.end()) {
      throw RecordingError(timeline_.path + " is damaged: it uses a device that it never names");
    }
    return found->second;
  }

  Timeline& timeline_;
  Position position_ = 0;
  Position last_change_ = 0;
  std::uint64_t skipped_ = 0;
  std::unordered_map<Address, Block> live_;
  std::map<std::uint32_t, FullestDriver> fullest_drivers_;
  std::map<std::uint32_t, Bytes> step_peaks_;
  std::map<std::uint32_t, Bytes> blas_workspaces_;
  std::set<std::uint32_t> just_projected_;  // Devices, since the last step or skip.
  record::SkippedIterations last_skip_;
  std::optional<Bytes> free_at_failure_;
  bool just_skipped_ = false;  // Since the last step.
  bool updated_ = false;
  bool allocated_since_call_ = false;
  bool fed_device_ = false;
  std::vector<Phase> open_;
  std::string input_shapes_;
  Stage idle_stage_ = Stage::setup;
};

}  // namespace

Timeline Timeline::read(const std::string& path) {
  Timeline timeline{.path = path};
  Builder builder(timeline);
  Reader reader(path);
  while (const std::optional<Record> record = reader.next()) {
    builder.add(*record, reader.position() - 1);
  }
  builder.finish();
  timeline.format_version = reader.version();
  if (cpu_is_a_side_show(timeline)) {
    timeline.devices.erase(kCpuDevice);
  }
  return timeline;
}

}  // namespace memfit
