// What would make a job need less memory, found by replaying it (docs/reference/advice.md).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/terms.hpp"
#include "analysis/timeline/timeline.hpp"
#include "models/cards/catalogue.hpp"

namespace memfit::advice {

/// From the least to the most work for the user.
enum class Kind : std::uint8_t {
  set_device,
  no_grad,
  garbage,
  traceback,
  empty_cache,
  private_pool,
  allocator_settings,
  foreach_off,
  fused,
  zero_grad,
  free,
  combination,
  attention,
  batch,
  checkpointing,
  card
};

enum class When : std::uint8_t { before_first_step, before_backward, after_step };

/// Something that the user could do.
struct Change {
  Kind kind = Kind::allocator_settings;
  std::optional<std::string> settings;  // The complete new value of PYTORCH_ALLOC_CONF.
  std::optional<std::string> card;
  std::optional<Location> location;
  std::optional<When> when;  // When to free the tensors that `location` allocated.
  bool bound = false;        // The saving is an upper bound.
  std::optional<std::string>
      detail;  // The name of a pool or a variable, or why attention was written out.
  std::optional<std::uint64_t> batch;
  std::optional<std::uint64_t> present_batch;
};

/// The job after a change. Where it runs out of memory, the peaks are those without a limit. They
/// leave out any spare cache.
struct Figures {
  std::optional<Verdict> verdict;
  Bytes allocated = 0;
  std::optional<Bytes> reserved;
  std::optional<Bytes> total;
  /// The change frees the tensors that kept accumulating. The job may still need them, so there is
  /// no verdict.
  bool stops_growth = false;
};

struct Advice {
  Change change;
  std::vector<Change> parts;  // Of a combination.
  Figures after;
  std::int64_t saving = 0;  // In reserved memory, or in allocated where that is not known.
  std::int64_t allocated_saving = 0;
  bool fixes = false;        // The job did not fit, and now gets to the end of the recording.
  std::uint64_t steps = 0;   // How many of the recording's steps were replayed.
  bool lower_bound = false;  // The recording does not cover the whole job.
};

/// The device to advise on, as the report knows it.
struct Question {
  std::uint32_t device = 0;
  std::optional<Bytes> capacity;
  std::optional<Bytes> overhead;
  Bytes communication = 0;  // The part of the overhead that any other card would have too.
  bool leaks = false;       // The report names growth.
  std::optional<Location> growth_line;
  bool outgrows = false;  // That growth fills the card, later than the recording shows.
  bool whole = true;      // The recording covers the job, and its sizes hold on any card.
  bool several_cards = false;
  bool sizes_by_memory = false;
  /// A card that holds the job, by a run with its own kernels.
  std::optional<std::pair<std::string, Figures>> elsewhere;
  /// The cards that may be named. Empty leaves that to the replay of this one device.
  std::optional<std::vector<std::string>> cards;
  Bytes projected = 0;  // These two are as in `DeviceReport`. `advise` sets them, and the next.
  Bytes projected_if_copied = 0;
  /// If the job has spare cache: the reserve without that, over the allocated peak.
  std::optional<double> reserve_ratio;
};

/// The changes worth making, best first. Throws RecordingError.
std::vector<Advice> advise(const Timeline& timeline, const Question& question,
                           const Catalogue& catalogue);

}  // namespace memfit::advice
