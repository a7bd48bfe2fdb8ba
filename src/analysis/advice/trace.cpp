#include "analysis/advice/trace.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "analysis/timeline/blocks.hpp"
#include "recording/number.hpp"
#include "recording/reader.hpp"

namespace memfit::advice {
namespace {

// The most by which a new segment, or its last page, can exceed the request.
constexpr Bytes kSegmentSlack = 20 * kMiB;

class Builder {
 public:
  Builder(const Timeline& timeline, const record::Device& card, Trace& trace)
      : timeline_(timeline), card_(card), trace_(trace) {}

  void read(Position end) {
    Reader reader(timeline_.path);
    auto step_end = timeline_.step_ends.begin();
    while (reader.position() < end) {
      const auto ended = std::find_if(step_end, timeline_.step_ends.end(), [&](Position position) {
        return position > reader.position();
      });
      if (std::exchange(step_end, ended) != ended) {
        trace_.step_ends.push_back(now());
        trace_.step_numbers.push_back(timeline_.step_at(reader.position()) - 1);
      }
      const std::optional<Record> record = reader.next();
      if (!record) {
        break;
      }
      std::visit([this](const auto& body) { on(body); }, *record);
    }
    note_outside();
    // The census of a failure follows its record.
    while (const std::optional<Record> record = reader.next()) {
      if (std::holds_alternative<record::Allocation>(*record) ||
          std::holds_alternative<record::Free>(*record)) {
        break;
      }
      if (std::holds_alternative<record::Keeper>(*record) ||
          std::holds_alternative<record::Kept>(*record)) {
        std::visit([this](const auto& body) { on(body); }, *record);
      }
    }
  }

  void request(Bytes size, StackId stack, std::uint64_t stream) {
    note_outside();
    settle_releases(size);
    const auto number = streams_.try_emplace(stream, streams_.size()).first->second;
    trace_.tensors.push_back({.requested = size,
                              .stack = stack,
                              .birth = now(),
                              .stream = static_cast<std::uint16_t>(number)});
    trace_.events.push_back(static_cast<TensorId>(trace_.tensors.size() - 1));
  }

  [[nodiscard]] std::uint64_t last_stream() const { return last_stream_; }

 private:
  struct Live {
    TensorId id;
    Bytes size;
  };

  struct Release {
    Moment moment;
    Bytes taken_before;
  };

  void on(const auto& /*other*/) {}

  void on(const record::SkippedSteps& /*skipped*/) { trace_.whole = false; }

  void on(const record::Assumption& assumption) {
    trace_.whole = trace_.whole && assumption.kind != "starts_mid_run";
  }

  void on(const record::Allocation& made) {
    live_.erase(made.address);  // Its free is missing.
    if (made.device == card_.index) {
      live_[made.address] = {static_cast<TensorId>(trace_.tensors.size()), made.size};
      last_stream_ = made.stream;
      request(made.requested > 0 ? std::min(made.requested, made.size) : made.size, made.stack,
              made.stream);
      allocated_ += made.size;
      trace_.peak_allocated = std::max(trace_.peak_allocated, allocated_);
    }
  }

  void on(const record::Free& free) {
    if (const auto block = live_.extract(free.address)) {
      allocated_ -= block.mapped().size;
      trace_.tensors[block.mapped().id].death = now();
      trace_.events.push_back(block.mapped().id);
    }
  }

  void on(const record::Label& label) {
    if (const auto block = live_.find(label.address); block != live_.end()) {
      Tensor& tensor = trace_.tensors[block->second.id];
      const bool carried_over = !trace_.step_ends.empty() && tensor.birth < trace_.step_ends.back();
      tensor.still_used = label.category != Category::inputs || carried_over;
    }
  }

  void on(const record::Device& card) {
    if (card.index == card_.index && std::exchange(overhead_, card.overhead) < card.overhead) {
      trace_.reserved_before_outside = trace_.peak_reserved;
    }
  }

  void on(const record::Keeper& /*keeper*/) { ++keepers_; }

  void on(const record::Kept& kept) {
    if (const auto block = live_.find(kept.address); block != live_.end() && keepers_ > 0) {
      trace_.tensors[block->second.id].keeper = keepers_ - 1;
      trace_.tensors[block->second.id].kept_since = now();
    }
  }

  void on(const record::Reserved& reserved) {
    if (reserved.device == card_.index) {
      reserved_ = reserved.size;
      trace_.peak_reserved = std::max(trace_.peak_reserved, reserved_);
    }
  }

  void on(const record::Segment& segment) {
    if (segment.device != card_.index || card_.kind == DeviceKind::cpu) {
      return;
    }
    if (segment.released) {
      note_outside();
    }
    if (segment.released && (releases_.empty() || releases_.back().moment != now())) {
      releases_.push_back({now(), taken_});
    }
    released_ += segment.released ? segment.size : 0;
    taken_ = segment.released ? taken_ - std::min(taken_, segment.size) : taken_ + segment.size;
  }

  void on(const record::PhaseBegin& begin) {
    if (depth_++ == 0) {
      batch_ = number(begin.input_shapes).value_or(batch_);
      trace_.spans.push_back({.phase = begin.phase, .begin = now(), .batch = batch_});
    } else if (trace_.spans.back().phase == Phase::backward && begin.phase == Phase::forward) {
      trace_.recomputes = true;
    }
  }

  void on(const record::PhaseEnd& /*end*/) {
    if (depth_ == 1) {
      trace_.spans.back().end = now();
    }
    depth_ = std::max(depth_ - 1, 0);
  }

  // Segments that PyTorch has not added to its reserve by now are other code's.
  void note_outside() {
    if (taken_ > reserved_ + outside_) {
      trace_.reserved_before_outside = trace_.peak_reserved;
    }
  }

  // Decides which segment releases since the last request were calls of `empty_cache()`, which a
  // recording does not mark. All are, unless other code owned the memory or the allocator needed
  // the room for this request.
  void settle_releases(Bytes request) {
    const Bytes outside = taken_ - std::min(taken_, reserved_);
    if (outside + released_ > outside_) {
      for (const Release& release : releases_) {
        const Bytes wanted =
            release.taken_before + request + kSegmentSlack + card_.overhead.value_or(0);
        if (release.moment != now() || !card_.limited || wanted <= card_.total.value_or(wanted)) {
          trace_.cache_emptied.push_back(release.moment);
        }
      }
    }
    releases_.clear();
    released_ = 0;
    outside_ = outside;
  }

  [[nodiscard]] Moment now() const { return static_cast<Moment>(trace_.events.size()); }

  const Timeline& timeline_;
  const record::Device& card_;
  Trace& trace_;
  std::unordered_map<Address, Live> live_;
  std::unordered_map<std::uint64_t, std::size_t> streams_;
  std::uint64_t last_stream_ = 0;
  std::uint64_t batch_ = 0;
  std::uint32_t keepers_ = 0;
  int depth_ = 0;
  Bytes allocated_ = 0;
  Bytes reserved_ = 0;
  Bytes taken_ = 0;
  Bytes outside_ = 0;
  std::optional<Bytes> overhead_;
  std::vector<Release> releases_;  // These two are reset at each request.
  Bytes released_ = 0;
};

}  // namespace

Trace Trace::read(const Timeline& timeline, std::uint32_t device) {
  const DeviceTimeline& recorded = timeline.devices.at(device);
  const FailedRequest* failed = timeline.leading_failure(device);
  Trace trace;
  trace.cut_short = failed != nullptr;
  trace.skipped_other_sizes = timeline.skipped_other_sizes;
  trace.may_swap = timeline.property("engine") != "tracer";
  Builder builder(timeline, recorded.card, trace);
  builder.read(trace.cut_short ? failed->event.position : kNever - 1);
  for_each_life(timeline, device, [&](const LiveBlock& block) {
    if (block.birth < trace.events.size()) {
      trace.tensors[trace.events[block.birth]].category = block.category;
    }
  });
  trace.outside = recorded.peak_taken - std::min(recorded.peak_taken, recorded.peak_reserved);
  if (trace.cut_short) {
    // The peak of `taken` includes pages that were mapped for the request and given back.
    trace.outside = failed->taken - failed->reserved;
    if (failed->free) {
      trace.room_at_failure = failed->taken + *failed->free;
    }
    builder.request(failed->request.requested, failed->request.stack, builder.last_stream());
    trace.tensors.back().still_used = true;
  }
  return trace;
}

}  // namespace memfit::advice
